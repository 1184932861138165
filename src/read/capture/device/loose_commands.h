// OpenCL commands that belong to no split of ggml's.
#pragma once

#include "read/capture/device/device_queues.h"
#include "read/capture/events/fusion.h"

namespace opscope::read {

// In a program without ggml, the kernels that a thread queues between two waits make a graph, and each is an op of its
// own name. Beside ggml, which records its copies itself, they are only tasks on their queue's track.
void read_loose_commands(const RecordedProcess& process, const DeviceRecords& records, const DeviceClocks& clocks,
                         bool beside_ggml, GraphStore& graphs, GroupStore& groups, model::Trace& trace);

}  // namespace opscope::read
