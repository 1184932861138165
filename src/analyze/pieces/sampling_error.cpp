#include "analyze/pieces/sampling_error.h"

#include <cmath>

#include "base/statistics.h"

namespace opscope::analyze {
namespace {

constexpr double kLeastShare = 0.02;

// One op in one stage. Many cohorts have only a sample or two, so the scatter within each is pooled over the stage.
struct Scatter {
  double squares = 0;  // of the shares' distances from their cohort's mean
  double freedom = 0;
  double leverage = 0;  // what the variance of one share is multiplied by, to give that of the estimated time
};

}  // namespace

// A cohort's n samples give the op's mean share, which is applied to the time T of the m splits that they stand for.
// That estimate has the variance T^2 s^2 (1/n + 1/m), where s^2 is the variance of one split's share.
std::optional<double> sampling_error(const std::vector<Cohort>& cohorts, const std::vector<model::Weight>& weights,
                                     const OpShares& shares) {
  std::map<std::string, double> ns_of_op;
  std::map<std::string, std::map<uint32_t, Scatter>> scatters;
  double all_ns = 0;
  for (const auto& [key, sums] : shares) {
    const Cohort& cohort = cohorts[key.first];
    const model::Weight& weight = weights[key.first];
    const double samples = cohort.typical_samples;
    const double ns = weight.time * cohort.sampled_op_ns * sums.sum / samples;
    ns_of_op[key.second] += ns;
    all_ns += ns;
    Scatter& scatter = scatters[key.second][cohort.stage];
    scatter.squares += std::max(sums.sum_of_squares - sums.sum * sums.sum / samples, 0.0);
    scatter.freedom += samples - 1;
    if (weight.calls <= 1) continue;
    const double estimated_ns = (weight.time - 1) * cohort.sampled_op_ns;
    scatter.leverage += estimated_ns * estimated_ns * (1 / samples + 1 / ((weight.calls - 1) * samples));
  }
  std::optional<double> largest;
  for (const auto& [name, ns] : ns_of_op) {
    double squared_error = 0;
    bool is_known = false;
    for (const auto& [stage, scatter] : scatters[name]) {
      if (scatter.leverage == 0 || scatter.freedom < 1) continue;
      const double t = base::student_t(scatter.freedom);
      squared_error += t * t * scatter.leverage * scatter.squares / scatter.freedom;
      is_known = true;
    }
    if (is_known && ns > kLeastShare * all_ns) largest = std::max(largest.value_or(0), std::sqrt(squared_error) / ns);
  }
  return largest;
}

}  // namespace opscope::analyze
