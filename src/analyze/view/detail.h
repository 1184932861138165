// Which stretches of a run keep their spans, when a page cannot hold them all.
#pragma once

#include <functional>

#include "analyze/profile.h"

namespace opscope::analyze {

// Calls `add(start_ns, count)` for every span, the same each time. An op counts once more for each of its threads.
using SpanCensus = std::function<void(const std::function<void(int64_t, size_t)>& add)>;

// Whole steps are kept: the first and the slowest of each stage, then others spread evenly over the run. A step that
// would take much of the room is cut into pieces first.
class Detail {
 public:
  Detail(const Profile& profile, const SpanCensus& census, size_t max_spans);

  bool keeps(int64_t start_ns) const { return kept_[window_of(start_ns)]; }
  // Pairs of start and end, in order.
  std::vector<std::pair<int64_t, int64_t>> left_out_ns(int64_t end_of_run_ns) const;

  size_t all_spans = 0;
  size_t kept_spans = 0;

 private:
  size_t window_of(int64_t ns) const;
  void count(const SpanCensus& census);
  void cut_large_windows(const SpanCensus& census, size_t most_spans);

  std::vector<int64_t> starts_ns_ = {INT64_MIN};  // of the windows
  std::vector<size_t> counts_;
  std::vector<bool> kept_;
  mutable size_t latest_ = 0;  // spans come nearly in order
};

}  // namespace opscope::analyze
