// What the experiments recorded.
#pragma once

#include "read/capture/stream/recording.h"

namespace opscope::read {

void read_experiments(const Recording& recording, model::Trace& trace);

}  // namespace opscope::read
