// The little statistics that opscope needs.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace opscope::base {

// None of these takes an empty list.
double mean(std::span<const double> values);
double median(std::vector<double> values);
// By nearest rank. Reorders the values.
template <class Number>
double percentile(std::vector<Number>& values, double fraction) {
  const auto rank = static_cast<ptrdiff_t>(std::ceil(fraction * static_cast<double>(values.size())));
  const auto place = values.begin() + std::max<ptrdiff_t>(rank - 1, 0);
  std::nth_element(values.begin(), place, values.end());
  return static_cast<double>(*place);
}
// Between the two nearest ranks, as NumPy does by default. Reorders the values.
double interpolated_percentile(std::vector<double>& values, double fraction);
// By nearest rank, where each value stands as often as its weight says, or once if it has none.
double weighted_percentile(const std::vector<float>& values, const std::vector<float>& weights, double fraction);
// Of a sample; 0 for a single value.
double variance(std::span<const double> values);

// The factor that turns a standard error into half of an interval that misses this often.
double student_t(double degrees_of_freedom, double error_rate = 0.05);

// An estimate of a mean.
struct Estimate {
  double value = 0;
  double variance = 0;  // of the estimate itself
  double degrees_of_freedom = 0;
};
Estimate estimate_mean(std::span<const double> values);

// Without the tenth of the values at each end, from 8 values on, and with Yuen's (1974) variance.
Estimate estimate_trimmed_mean(std::vector<double> values);

struct Interval {
  double value = 0;
  double low = 0;
  double high = 0;
  bool excludes_zero() const { return low > 0 || high < 0; }
};
// b − a with Welch's interval, which does not assume that the two are equally noisy.
Interval difference(const Estimate& a, const Estimate& b, double error_rate = 0.05);

}  // namespace opscope::base
