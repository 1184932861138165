// The work and time of some ops, from which their rates follow.
#pragma once

#include "analyze/profile/roofs.h"

namespace opscope::analyze {

struct RateSum {
  double calls = 0;
  double total_ns = 0;  // without compilation
  std::optional<Cost> cost = Cost();
  double uncached_floor_ns = 0;

  void add(const Profile& profile, const OpTotal& total, const std::optional<Floor>& floor);

  // Had each op's calls all taken its median. 0 if some were not timed one by one.
  double median_ns() const { return lacks_median_ ? 0 : median_ns_; }
  // Nothing unless every op's is known.
  std::optional<double> floor_ns() const;
  // The rest need a floor. The bound is the roof behind most of it.
  const std::string& bound() const;
  bool is_bandwidth_bound() const { return bound() == model::roof::kMemory || bound() == model::roof::kCache; }
  double reached() const { return floor_ns().value_or(0) / total_ns; }
  // In GB/s or GFLOP/s, as `rate_unit` says. Where caches hold a part of the data, the roof lies between their rate and
  // that of memory. Either way, the rate over the roof's rate is what was reached.
  double rate() const { return bound_work() / total_ns; }
  double roof_rate() const { return bound_work() / floor_ns().value_or(0); }
  const char* rate_unit() const { return is_bandwidth_bound() ? "GB/s" : "GFLOP/s"; }
  // `memory`, `int8`, or `memory and cache` if caches raise the roof; `f16 and memory` if each binds some of the ops.
  std::string roof_name() const;
  // `1590 GB/s, which is 51.2% of the memory roof of 3108 GB/s`.
  std::string describe_rate() const;

 private:
  double bound_work() const { return !cost ? 0 : is_bandwidth_bound() ? cost->bytes() : cost->flops; }

  double median_ns_ = 0;
  bool lacks_median_ = false;
  bool lacks_floor_ = false;
  std::map<std::string, double> floor_ns_by_bound_;
};

}  // namespace opscope::analyze
