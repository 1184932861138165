// Gives every moment of a step to exactly one activity.
#pragma once

#include "analyze/pieces/filter.h"

namespace opscope::analyze {

// Where several go on at once, the earliest in this list gets the time.
enum class Activity : uint8_t {
  kDeviceSplit,
  kHostSplit,
  kCopy,
  kInGraph,  // but in none of the above: launching, and waiting between splits
  kSampling,
  kInCall,  // building the graph and setting its inputs
  kBetween,
};
constexpr size_t kActivityCount = 7;

struct TimeBudget {
  std::array<int64_t, kActivityCount> activity_ns{};
  int64_t graph_ns = 0;  // copies between its splits included

  int64_t operator[](Activity activity) const { return activity_ns[static_cast<size_t>(activity)]; }
  void add(const TimeBudget& other);
};

// One for each step, covering the part of it that lies in the filter's time range.
std::vector<TimeBudget> budget_steps(const model::Trace& trace, const Timeline& timeline, const Filter& filter);

}  // namespace opscope::analyze
