#include "analyze/profile/rate_sum.h"

#include <fmt/format.h>

namespace opscope::analyze {

void RateSum::add(const Profile& profile, const OpTotal& total, const std::optional<Floor>& floor) {
  calls += total.calls;
  total_ns += total.total_ns - total.compile_ns;
  lacks_median_ = lacks_median_ || total.samples == 0 || profile.group_of(total).stated_work;
  median_ns_ += (total.total_ns - total.compile_ns) * profile.median_over_mean(total);
  if (cost && total.cost) cost->add(*total.cost);
  if (!total.cost) cost.reset();
  lacks_floor_ = lacks_floor_ || !floor;
  if (!floor) return;
  floor_ns_by_bound_[floor->bound] += floor->ns;
  uncached_floor_ns += floor->uncached_ns;
}

std::optional<double> RateSum::floor_ns() const {
  double ns = 0;
  for (const auto& [bound, part_ns] : floor_ns_by_bound_) ns += part_ns;
  return lacks_floor_ || floor_ns_by_bound_.empty() ? std::nullopt : std::optional(ns);
}

const std::string& RateSum::bound() const {
  return std::ranges::max_element(floor_ns_by_bound_, {}, [](const auto& entry) { return entry.second; })->first;
}

std::string RateSum::roof_name() const {
  constexpr double kLeastHelp = 1.02;
  // Some of the ops may be bound by arithmetic and others by bandwidth, and the roof's rate is then neither's own.
  double other_kind_ns = 0;
  for (const auto& [name, ns] : floor_ns_by_bound_)
    other_kind_ns += Floor{0, name}.is_bandwidth() == is_bandwidth_bound() ? 0 : ns;
  if (other_kind_ns > (kLeastHelp - 1) * floor_ns().value_or(0))
    return bound() + (is_bandwidth_bound() ? " and arithmetic" : " and memory");
  return bound() == model::roof::kMemory && uncached_floor_ns > kLeastHelp * floor_ns().value_or(0) ? "memory and cache"
                                                                                                    : bound();
}

std::string RateSum::describe_rate() const {
  return fmt::format("{} {}, which is {} of the {} roof of {} {}", format_number(rate()), rate_unit(),
                     format_share(reached()), roof_name(), format_number(roof_rate()), rate_unit());
}

}  // namespace opscope::analyze
