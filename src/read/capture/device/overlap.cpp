#include "read/capture/device/overlap.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace opscope::read {
namespace {

// The intervals cover one stretch without a gap.
int64_t share_cluster(std::span<Interval> cluster) {
  struct Edge {
    int64_t time_ns;
    size_t interval;
    int change;
  };
  std::vector<Edge> edges;
  for (size_t i = 0; i < cluster.size(); ++i) {
    edges.push_back({cluster[i].start_ns, i, 1});
    edges.push_back({cluster[i].end_ns, i, -1});
  }
  std::ranges::stable_sort(edges, {}, &Edge::time_ns);
  std::vector<double> shares_ns(cluster.size());
  double each_ns = 0;  // what an interval that had been open all along would have got
  int64_t divided_ns = 0;
  int64_t now_ns = edges.front().time_ns;
  int open = 0;
  for (const Edge& edge : edges) {
    if (open > 0) each_ns += static_cast<double>(edge.time_ns - now_ns) / open;
    if (open > 1) divided_ns += edge.time_ns - now_ns;
    now_ns = edge.time_ns;
    open += edge.change;
    shares_ns[edge.interval] -= edge.change * each_ns;
  }
  const int64_t first_ns = edges.front().time_ns;
  double laid_ns = 0;
  for (size_t i = 0; i < cluster.size(); ++i) {
    cluster[i].start_ns = first_ns + std::llround(laid_ns);
    cluster[i].end_ns = first_ns + std::llround(laid_ns += shares_ns[i]);
  }
  return divided_ns;
}

}  // namespace

int64_t share_overlaps(std::span<Interval> intervals) {
  // A queue starts its commands in order; a stamp that says otherwise was written early.
  for (size_t i = 0; i < intervals.size(); ++i) {
    if (i > 0) intervals[i].start_ns = std::max(intervals[i].start_ns, intervals[i - 1].start_ns);
    intervals[i].end_ns = std::max(intervals[i].end_ns, intervals[i].start_ns);
  }
  int64_t divided_ns = 0;
  for (size_t first = 0, last = 0; first < intervals.size(); first = last) {
    int64_t end_ns = intervals[first].end_ns;
    for (last = first + 1; last < intervals.size() && intervals[last].start_ns < end_ns; ++last)
      end_ns = std::max(end_ns, intervals[last].end_ns);
    if (last - first > 1) divided_ns += share_cluster(intervals.subspan(first, last - first));
  }
  return divided_ns;
}

}  // namespace opscope::read
