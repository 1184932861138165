// Which stretches of a piece keep their spans, when a page cannot hold them all.
#pragma once

#include "analyze/layout/shown_spans.h"

namespace opscope::analyze {

// Whole steps are kept: the first and the slowest of each stage, then others spread evenly over the piece. A step that
// would take much of the room is cut into parts first.
class Detail {
 public:
  // `spans` are those of the selection that need not all be kept.
  Detail(const Selection& selection, std::span<const ShownSpan> spans, size_t max_spans);

  bool keeps(int64_t start_ns) const { return kept_[window_of(start_ns)]; }
  // Within the piece's time, in order.
  std::vector<model::TimeRange> left_out(model::TimeRange piece_time) const;

  size_t kept_spans = 0;

 private:
  size_t window_of(int64_t ns) const;
  void count(std::span<const ShownSpan> spans);
  void cut_large_windows(std::span<const ShownSpan> spans, size_t most_spans);

  std::vector<int64_t> starts_ns_ = {INT64_MIN};  // of the windows
  std::vector<size_t> counts_;
  std::vector<bool> kept_;
  mutable size_t latest_ = 0;  // spans come nearly in order
};

}  // namespace opscope::analyze
