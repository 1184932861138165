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

// What one thread is doing, with the device work that it has queued, at times that never go back.
class ActivityCursor {
 public:
  // One for each track.
  static std::vector<ActivityCursor> of_threads(const model::Trace& trace, const Timeline& timeline);

  Activity advance_to(int64_t ns);
  // When the answer may next change.
  int64_t next_change_ns() const { return next_ == edges_.size() ? INT64_MAX : edges_[next_].time_ns; }
  bool is_in_graph() const { return open_[static_cast<size_t>(Activity::kInGraph)] > 0; }

 private:
  struct Edge {
    int64_t time_ns;
    Activity activity;
    int8_t change;
  };

  // Queued work may run on into the next step, so edges are not kept by step.
  std::vector<Edge> edges_;
  size_t next_ = 0;
  std::array<int, kActivityCount> open_ = {0, 0, 0, 0, 0, 0, 1};
};

// One for each step, covering the part of it that lies in the filter's time range.
std::vector<TimeBudget> budget_steps(const model::Trace& trace, const Timeline& timeline, const Filter& filter);

}  // namespace opscope::analyze
