// When each device of a piece had work.
#pragma once

#include <map>

#include "analyze/devices/critical_path.h"

namespace opscope::analyze {

// A union of intervals.
class BusyTime {
 public:
  void add(const model::Span& work) { ranges_.push_back({work.start_ns, work.end_ns()}); }
  // Call once, after the last `add`.
  void join();

  int64_t length_ns() const;
  // Calls `visit(from_ns, until_ns)` for each part of the stretch that lies outside.
  void for_each_gap(const PathStretch& stretch, auto visit) const {
    int64_t now_ns = stretch.start_ns;
    for (auto it = std::ranges::upper_bound(ranges_, now_ns, {}, &model::TimeRange::until_ns);
         it != ranges_.end() && it->from_ns < stretch.end_ns; ++it) {
      if (it->from_ns > now_ns) visit(now_ns, it->from_ns);
      now_ns = it->until_ns;
    }
    if (now_ns < stretch.end_ns) visit(now_ns, stretch.end_ns);
  }

 private:
  std::vector<model::TimeRange> ranges_;
};

using BusyTimes = std::map<model::StringId, BusyTime>;  // by backend

// From the start to the end of each split. A tensor split counts as one device here.
BusyTimes times_in_splits(const model::Trace& trace);
// While any of the split's ops ran on each of its devices.
BusyTimes times_in_ops(const model::Trace& trace, const model::Split& split);

}  // namespace opscope::analyze
