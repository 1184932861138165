// A process's samples of call stacks, and the readings of sensors that were taken for it.
#pragma once

#include "read/capture/stream/recording.h"

namespace opscope::read {

// The trace must have the tracks of the processes' threads.
void read_observations(const Recording& recording, model::Trace& trace);

}  // namespace opscope::read
