#include "analyze/view/detail.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace opscope::analyze {
namespace {

constexpr size_t kLeastWindowsKept = 8;

void sort_distinct(std::vector<int64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Detail::Detail(const Selection& selection, std::span<const ShownSpan> spans, size_t max_spans) {
  const std::vector<Step>& steps = selection.timeline.steps;
  std::vector<std::pair<const Step*, const Step*>> slowest_and_first(selection.stages.size());
  for (size_t index = 0; index < steps.size(); ++index) {
    if (steps[index].is_own) starts_ns_.push_back(steps[index].start_ns);
    if (selection.stage_of_step[index] == model::kNone) continue;
    auto& [slowest, first] = slowest_and_first[selection.stage_of_step[index]];
    if (!first) first = &steps[index];
    if (!slowest || steps[index].duration_ns() > slowest->duration_ns()) slowest = &steps[index];
  }
  count(spans);
  if (std::reduce(counts_.begin(), counts_.end()) > max_spans)
    cut_large_windows(spans, std::max<size_t>(max_spans / kLeastWindowsKept, 1));

  kept_.assign(counts_.size(), false);
  const auto keep = [&](size_t window) {
    if (kept_[window] || kept_spans + counts_[window] > max_spans) return;
    kept_[window] = true;
    kept_spans += counts_[window];
  };
  for (const auto& [slowest, first] : slowest_and_first) {
    keep(window_of(slowest->start_ns));
    keep(window_of(first->start_ns));
  }
  // Every 2^k-th window, for falling k. The last round strides by the golden ratio, as it may be cut short anywhere.
  for (size_t stride = std::bit_floor(counts_.size()); stride > 0; stride /= 2) {
    std::vector<size_t> round;
    for (size_t window = 0; window < counts_.size(); window += stride) round.push_back(window);
    std::ranges::sort(round, {}, [&](size_t window) { return window / stride * uint64_t{0x9E3779B97F4A7C15}; });
    for (const size_t window : round) keep(window);
  }
}

size_t Detail::window_of(int64_t ns) const {
  const bool same = starts_ns_[latest_] <= ns && (latest_ + 1 == starts_ns_.size() || ns < starts_ns_[latest_ + 1]);
  if (!same) latest_ = static_cast<size_t>(std::ranges::upper_bound(starts_ns_, ns) - starts_ns_.begin()) - 1;
  return latest_;
}

void Detail::count(std::span<const ShownSpan> spans) {
  sort_distinct(starts_ns_);
  latest_ = 0;
  counts_.assign(starts_ns_.size(), 0);
  for (const ShownSpan& shown : spans) counts_[window_of(shown.span->start_ns)] += room_for(shown);
}

void Detail::cut_large_windows(std::span<const ShownSpan> spans, size_t most_spans) {
  if (std::ranges::max(counts_) <= most_spans) return;
  std::vector<std::pair<int64_t, size_t>> crowded;
  for (const ShownSpan& shown : spans) {
    if (counts_[window_of(shown.span->start_ns)] > most_spans)
      crowded.emplace_back(shown.span->start_ns, room_for(shown));
  }
  std::ranges::sort(crowded);
  size_t in_part = 0;
  for (const auto& [start_ns, count] : crowded) {
    if ((in_part += count) <= most_spans) continue;
    starts_ns_.push_back(start_ns);
    in_part = count;
  }
  count(spans);
}

std::vector<model::TimeRange> Detail::left_out(model::TimeRange piece_time) const {
  std::vector<model::TimeRange> ranges;
  for (size_t i = 0; i < kept_.size(); ++i) {
    if (kept_[i]) continue;
    const int64_t end_ns = i + 1 < kept_.size() ? starts_ns_[i + 1] : std::max(piece_time.until_ns, starts_ns_[i]);
    ranges.push_back({i == 0 ? std::min(piece_time.from_ns, end_ns) : starts_ns_[i], end_ns});
  }
  return ranges;
}

}  // namespace opscope::analyze
