// Turns the stamps and traced kernels of splits, once those are placed, into ops and kernels.
#pragma once

#include "read/capture/device_records.h"
#include "read/capture/events.h"
#include "read/capture/fusion.h"

namespace opscope::read {

void read_device_ops(const RecordedProcess& process, const DeviceRecords& records,
                     const std::vector<QueueEvent>& events, GroupStore& groups, model::Trace& trace);

}  // namespace opscope::read
