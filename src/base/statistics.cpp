#include "base/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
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

namespace {

// The chance that |t| is below sqrt(n) tan(angle), for a whole number of degrees of freedom (Abramowitz and
// Stegun 26.7.3 and 26.7.4).
double t_probability(int degrees, double angle) {
  const double cosine = std::cos(angle);
  double sum = 0;
  double term = degrees % 2 == 0 ? 1 : cosine;
  for (int power = degrees % 2; power <= degrees - 2; power += 2) {
    sum += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return degrees % 2 == 0 ? std::sin(angle) * sum : (angle + std::sin(angle) * sum) * 2 / std::numbers::pi;
}

}  // namespace

double student_t(double degrees_of_freedom, double error_rate) {
  // Rounding down errs safely, and more than this change the factor by under 1%.
  constexpr double kMostDegrees = 400;
  const auto degrees = static_cast<int>(std::clamp(degrees_of_freedom + 1e-9, 1.0, kMostDegrees));
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int halving = 0; halving < 36; ++halving) {
    const double middle = (low + high) / 2;
    (t_probability(degrees, middle) < 1 - error_rate ? low : high) = middle;
  }
  return std::sqrt(degrees) * std::tan(low);
}

Estimate estimate_mean(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  return {mean(values), variance(values) / count, count - 1};
}

Estimate estimate_trimmed_mean(std::vector<double> values) {
  const size_t count = values.size();
  const size_t trimmed = (count + 2) / 10;
  const auto kept = static_cast<double>(count - 2 * trimmed);
  std::ranges::sort(values);
  const double centre = mean(std::span(values).subspan(trimmed, count - 2 * trimmed));
  for (double& value : values) value = std::clamp(value, values[trimmed], values[count - 1 - trimmed]);
  return {centre, variance(values) * static_cast<double>(count - 1) / (kept * std::max(kept - 1, 1.0)), kept - 1};
}

Interval difference(const Estimate& a, const Estimate& b, double error_rate) {
  const double combined = a.variance + b.variance;
  const double spread = a.variance * a.variance / std::max(a.degrees_of_freedom, 1.0) +
                        b.variance * b.variance / std::max(b.degrees_of_freedom, 1.0);
  const double margin = spread > 0 ? student_t(combined * combined / spread, error_rate) * std::sqrt(combined) : 0;
  return {b.value - a.value, b.value - a.value - margin, b.value - a.value + margin};
}

}  // namespace opscope::base
