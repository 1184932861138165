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

void StepSeries::add(StepSample step, bool for_page) {
  step.number = count();
  if (step.number == 0) first_start_ns = step.start_ns;
  if (step.number < kFirstKept) first_durations_ns.push_back(step.duration_ns);
  last_end_ns = step.start_ns + step.duration_ns;
  last_tokens = step.tokens.value_or(0);
  durations_ns.add(static_cast<float>(step.duration_ns));
  ns_per_token.add(static_cast<double>(step.duration_ns) / step.units());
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
