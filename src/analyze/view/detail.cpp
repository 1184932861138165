#include "analyze/view/detail.h"

#include <algorithm>
#include <bit>

namespace opscope::analyze {
namespace {

constexpr size_t kLeastWindowsKept = 8;

void sort_distinct(std::vector<int64_t>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Detail::Detail(const Profile& profile, const SpanCensus& census, size_t max_spans) {
  const std::vector<Step>& steps = profile.timeline.steps;
  for (const Step& step : steps) starts_ns_.push_back(step.start_ns);
  count(census);
  if (all_spans > max_spans) cut_large_windows(census, std::max<size_t>(max_spans / kLeastWindowsKept, 1));

  kept_.assign(counts_.size(), false);
  const auto keep = [&](size_t window) {
    if (kept_[window] || kept_spans + counts_[window] > max_spans) return;
    kept_[window] = true;
    kept_spans += counts_[window];
  };
  for (const Stage& stage : profile.stages) {
    if (stage.steps.empty()) continue;
    const uint32_t slowest = std::ranges::max(stage.steps, {}, [&](uint32_t i) { return steps[i].duration_ns(); });
    keep(window_of(steps[slowest].start_ns));
    keep(window_of(steps[stage.steps.front()].start_ns));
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

void Detail::count(const SpanCensus& census) {
  sort_distinct(starts_ns_);
  latest_ = all_spans = 0;
  counts_.assign(starts_ns_.size(), 0);
  census([&](int64_t start_ns, size_t count) {
    counts_[window_of(start_ns)] += count;
    all_spans += count;
  });
}

void Detail::cut_large_windows(const SpanCensus& census, size_t most_spans) {
  if (std::ranges::max(counts_) <= most_spans) return;
  std::vector<std::pair<int64_t, size_t>> crowded;
  census([&](int64_t start_ns, size_t count) {
    if (counts_[window_of(start_ns)] > most_spans) crowded.emplace_back(start_ns, count);
  });
  std::ranges::sort(crowded);
  size_t in_piece = 0;
  for (const auto& [start_ns, count] : crowded) {
    if ((in_piece += count) <= most_spans) continue;
    starts_ns_.push_back(start_ns);
    in_piece = count;
  }
  count(census);
}

std::vector<std::pair<int64_t, int64_t>> Detail::left_out_ns(int64_t end_of_run_ns) const {
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (size_t i = 0; i < kept_.size(); ++i) {
    if (kept_[i]) continue;
    const int64_t end_ns = i + 1 < kept_.size() ? starts_ns_[i + 1] : std::max(end_of_run_ns, starts_ns_[i]);
    if (i > 0 && !kept_[i - 1]) {
      ranges.back().second = end_ns;
    } else {
      ranges.emplace_back(std::max<int64_t>(starts_ns_[i], 0), end_ns);
    }
  }
  return ranges;
}

}  // namespace opscope::analyze
