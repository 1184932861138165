// Shares a device's time out among launches that ran at once.
#pragma once

#include <cstdint>
#include <span>

namespace opscope::read {

struct Interval {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  bool operator==(const Interval&) const = default;
};

// Each moment is divided equally among the intervals that cover it, and those that overlap are then laid end to end
// in their order. Intervals that overlap no other stay as they are. Returns the time that was divided.
int64_t share_overlaps(std::span<Interval> intervals);

}  // namespace opscope::read
