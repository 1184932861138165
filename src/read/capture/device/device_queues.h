// Moves splits and queued copies from the time of their call to the time at which the device worked on them.
#pragma once

#include "read/capture/device/device_clock.h"
#include "read/capture/device/device_records.h"
#include "read/capture/events/events.h"

namespace opscope::read {

using DeviceClocks = std::map<uint32_t, DeviceClock>;

// Stamped splits get the device's own times. Anything else lies between what came before it on its queue and the
// next sign that the queue has moved on.
DeviceClocks place_on_devices(const RecordedProcess& process, const DeviceRecords& records,
                              std::vector<QueueEvent>& events, model::Trace& trace);

}  // namespace opscope::read
