// Turns barrier streams into ops, with each thread's work and wait.
#pragma once

#include "read/capture/events/events.h"
#include "read/capture/events/fusion.h"

namespace opscope::read {

// Makes room for all of a recording's ops at once; growing would briefly need twice the memory.
void reserve_host_ops(const Recording& recording, model::Trace& trace);

void read_host_ops(const RecordedProcess& process, std::vector<HostRun> runs, GroupStore& groups, model::Trace& trace);

}  // namespace opscope::read
