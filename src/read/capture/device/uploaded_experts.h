// How many experts a device used, where ggml uploaded only those.
#pragma once

#include "read/capture/events/events.h"

namespace opscope::read {

// `events` are in order of time, and their splits have their ops.
void count_uploaded_experts(const std::vector<QueueEvent>& events, model::Trace& trace);

}  // namespace opscope::read
