#include "base/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace opscope::base {

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double interpolated_percentile(std::vector<double>& values, double fraction) {
  const double rank = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(rank);
  std::ranges::nth_element(values, below);
  const double above = below + 1 == values.end() ? *below : *std::min_element(below + 1, values.end());
  return *below + (above - *below) * (rank - std::floor(rank));
}

double weighted_percentile(const std::vector<float>& values, const std::vector<float>& weights, double fraction) {
  std::vector<std::pair<float, float>> weighed;
  double remaining = 0;
  for (size_t i = 0; i < values.size(); ++i)
    remaining += weighed.emplace_back(values[i], i < weights.size() ? weights[i] : 1).second;
  std::ranges::sort(weighed);
  remaining *= fraction;
  for (const auto& [value, weight] : weighed) {
    if ((remaining -= weight) <= 0) return value;
  }
  return weighed.back().first;
}

double variance(std::span<const double> values) {
  const double centre = mean(values);
  double sum = 0;
  for (const double value : values) sum += (value - centre) * (value - centre);
  return values.size() < 2 ? 0 : sum / static_cast<double>(values.size() - 1);
}

double student_t_95(double degrees_of_freedom) {
  // The Cornish-Fisher series (Abramowitz and Stegun 26.7.5) is good from 4 on. Below that, rounding down errs safely.
  constexpr std::array kFewest = {12.706, 4.303, 3.182};
  const double n = std::max(degrees_of_freedom, 1.0) + 1e-9;
  if (n < 4) return kFewest[static_cast<size_t>(n) - 1];
  return 1.95996 + 2.37227 / n + 2.82250 / (n * n) + 2.55585 / (n * n * n) + 1.58953 / (n * n * n * n);
}

Estimate estimate_mean(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  return {mean(values), variance(values) / count, count - 1};
}

Interval difference(const Estimate& a, const Estimate& b) {
  const double combined = a.variance + b.variance;
  const double spread = a.variance * a.variance / std::max(a.degrees_of_freedom, 1.0) +
                        b.variance * b.variance / std::max(b.degrees_of_freedom, 1.0);
  const double margin = spread > 0 ? student_t_95(combined * combined / spread) * std::sqrt(combined) : 0;
  return {b.value - a.value, b.value - a.value - margin, b.value - a.value + margin};
}

}  // namespace opscope::base
