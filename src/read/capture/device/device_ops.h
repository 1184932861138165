// Turns the stamps and traced kernels of splits, once those are placed, into ops and kernels.
#pragma once

#include "read/capture/device/device_records.h"
#include "read/capture/events/events.h"
#include "read/capture/events/fusion.h"

namespace opscope::read {

void read_device_ops(const RecordedProcess& process, const DeviceRecords& records,
                     const std::vector<QueueEvent>& events, const WantsOps& wants_ops, GraphStore& graphs,
                     GroupStore& groups, model::Trace& trace);

}  // namespace opscope::read
