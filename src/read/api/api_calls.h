// Replays what a capture's programs told the C API.
#pragma once

#include "read/capture/stream/recording.h"

namespace opscope::read {

void read_api_calls(const Recording& recording, model::Trace& trace);

}  // namespace opscope::read
