#include "analyze/profile/stage.h"

#include <utility>

namespace opscope::analyze {
namespace {

constexpr size_t kMostStepsForPage = 65'536;

void add_stretch(model::TimeRange range, StepSeries& series) {
  std::vector<model::TimeRange>& stretches = series.stretches;
  if (stretches.empty() || range.from_ns - stretches.back().until_ns > series.shortest_pause_ns)
    stretches.push_back(range);
  stretches.back().until_ns = std::max(stretches.back().until_ns, range.until_ns);
}

}  // namespace

void StepSample::extend(const StepSample& later) {
  duration_ns += later.duration_ns;
  budget.add(later.budget);
  if (!later.ops) ops.reset();
  if (!ops || !later.ops) return;
  ops->total_ns += later.ops->total_ns;
  ops->weight_products_ns += later.ops->weight_products_ns;
  ops->ns_by_name.resize(std::max(ops->ns_by_name.size(), later.ops->ns_by_name.size()));
  std::ranges::transform(later.ops->ns_by_name, ops->ns_by_name, ops->ns_by_name.begin(), std::plus());
}

std::optional<double> Stage::median_tokens_per_second() const {
  // A step's own time leaves out the drafting for it.
  if (!tokens || drafting_ns > 0 || steps.count() < 3) return std::nullopt;
  std::vector<double> rates;
  for (const StepSample& step : steps.spread.items())
    rates.push_back(1e9 * static_cast<double>(step.tokens.value_or(0)) /
                    static_cast<double>(std::max<int64_t>(step.duration_ns, 1)));
  return base::median(std::move(rates));
}

void StepSeries::add(StepSample step, bool for_page) {
  step.number = count();
  if (step.number == 0) first_start_ns = step.start_ns;
  if (step.number < kEarlySteps) first_durations_ns.push_back(step.duration_ns);
  last_end_ns = step.start_ns + step.duration_ns;
  last_tokens = step.tokens.value_or(0);
  durations_ns.add(static_cast<float>(step.duration_ns));
  if (const auto depth = step.depth)
    depths = depths ? DepthRange{std::min(depths->first, *depth), std::max(depths->last, *depth)}
                    : DepthRange{*depth, *depth};
  if (for_page) {
    slowest.add(step);
    slowest.limit_to(kMostStepsForPage);
    add_stretch({step.start_ns, last_end_ns}, *this);
  }
  while (stretches.size() > kMostStepsForPage) {
    shortest_pause_ns = std::max<int64_t>(2 * shortest_pause_ns, 1000);
    for (const model::TimeRange range : std::exchange(stretches, {})) add_stretch(range, *this);
  }
  if (step.ops) with_ops.add(step);
  with_ops.limit_to(kMostKept);
  step.ops.reset();
  spread.add(step);
  spread.limit_to(kMostKept);
}

}  // namespace opscope::analyze
