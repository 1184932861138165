// When each device worked on its parts of a tensor split, and on the all-reduces between them.
#pragma once

#include "read/capture/device/device_queues.h"
#include "read/capture/device/overlap.h"

namespace opscope::read {

// Null unless the part's stamps arrived.
const std::vector<int64_t>* stamps_of(const QueuedPart& part, const DeviceRecords& records);

// Moves the parts to the times of their devices, and returns from when to when any of them ran. Nothing if the stamps
// of one that launched something are missing. `were_idle` if the devices had no earlier split left to finish.
//
// A device's share of an all-reduce begins once the last device has finished its part, and the host has begun to queue
// the all-reduce. Until then the device only waits, even if a kernel of its own spins meanwhile. It ends with its stamp
// or, on a backend that has none for it, with the host's calls.
std::optional<Interval> place_parts(std::span<QueuedPart> parts, bool were_idle, const TickClock& host,
                                    const DeviceRecords& records, const DeviceClocks& clocks);

// A graph of one all-reduce, of the last result of `share`.
model::Graph graph_of_all_reduce(const model::Graph& share, model::Strings& strings);

}  // namespace opscope::read
