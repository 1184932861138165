// When a split's ops or launches ran, on the host's clock, from the stamps that its device wrote.
#pragma once

#include "read/capture/device/device_records.h"
#include "read/capture/device/overlap.h"

namespace opscope::read {

struct StampedOp {
  int64_t kernels = 0;
  bool opens_later_graph = false;  // and so has a stamp before it too
  uint32_t stream = 0;
};

// How long a stream takes from one kernel to the next.
int64_t usual_turnaround_ns(std::vector<int64_t> measured_ns);

// For splits with one stamp after each op.
class StampTimes {
 public:
  StampTimes(const TickClock& clock, const DeviceRecords& records);

  // Nothing if the stamps do not fit the ops, or each other.
  std::optional<std::vector<Interval>> of_ops(const capture::DeviceSplit& stamped, const std::vector<int64_t>& stamps,
                                              const model::Span& split, const std::vector<StampedOp>& ops) const;
  int64_t turnaround_ns() const { return turnaround_ns_; }

 private:
  TickClock clock_;
  const DeviceRecords& records_;
  int64_t turnaround_ns_;
};

// For splits with a stamp before and after each launch.
std::vector<Interval> times_of_launches(const std::vector<int64_t>& stamps, const Plan& plan, const model::Span& split);
int64_t on_host_clock(const std::vector<int64_t>& stamps, size_t position, const model::Span& split);

}  // namespace opscope::read
