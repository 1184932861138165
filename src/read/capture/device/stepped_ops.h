// Turns the steps of splits that were run a node at a time into ops.
#pragma once

#include "read/capture/events/events.h"
#include "read/capture/events/fusion.h"

namespace opscope::read {

// The splits must have been placed on their devices.
void read_stepped_ops(const RecordedProcess& process, const std::vector<QueueEvent>& events, const WantsOps& wants_ops,
                      GroupStore& groups, model::Trace& trace);

}  // namespace opscope::read
