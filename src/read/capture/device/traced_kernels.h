// Finds each split's kernels among those that the vendor's tracer saw.
#pragma once

#include "read/capture/device/device_records.h"
#include "read/capture/events/events.h"

namespace opscope::read {

struct TracedSplit {
  uint64_t start_ns = 0;                                // of its start stamp, on the tracer's clock
  std::vector<const capture::KernelActivity*> kernels;  // in order of their start
  // The time of all of the program's kernels that were launched before its start stamp, and before its end stamp.
  int64_t earlier_kernels_ns = 0;
  int64_t kernels_until_end_ns = 0;
};

// By ticket. A split's kernels were launched, and ran, between those of its start and end stamps.
std::unordered_map<uint64_t, TracedSplit> find_traced_splits(const DeviceRecords& records,
                                                             const std::vector<QueueEvent>& events);

}  // namespace opscope::read
