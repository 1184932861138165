#include "analyze/diff/noise.h"

#include "analyze/profile/usage.h"

namespace opscope::analyze {
namespace {

constexpr double kAssumedDegreesOfFreedom = 30;
constexpr double kDeviationPerMedianDeviation = 1.4826;  // in a normal distribution

// The constants in this file are fitted to pairs of equal llama-bench runs on a shared virtual machine, which
// `bench.diffs` repeats. A machine whose tokens vary by 5% varies by about 7% from one run to the next.
constexpr double kNoisePerSpread = 1.5;
constexpr double kLoneStepNoise = 0.15;
// Waking threads and building graphs vary more than ops do.
constexpr double kNoiseOutsideOps = 0.25;
// With this, an interval reaches a little further than all the doubtful time.
constexpr double kDeviationPerDoubt = 0.6;

// The relative standard deviation of like steps, from their median deviation. Each is held against its neighbours, so
// that attention's growth with depth does not count. Nothing if hardly any step has a twin.
std::optional<double> spread_of_steps(const Stage& stage) {
  constexpr size_t kNeighbours = 32;
  constexpr size_t kLeastSteps = 4;
  std::map<int64_t, std::vector<double>> times_of_size;
  for (const StepSample& step : stage.steps.spread.items())
    times_of_size[step.tokens.value_or(1)].push_back(static_cast<double>(std::max<int64_t>(step.duration_ns, 1)));
  std::vector<double> deviations;
  for (const auto& [size, times_ns] : times_of_size) {
    for (size_t first = 0; first + kLeastSteps <= times_ns.size(); first += kNeighbours) {
      const std::span block = std::span(times_ns).subspan(first, std::min(kNeighbours, times_ns.size() - first));
      const double usual_ns = base::median({block.begin(), block.end()});
      for (const double ns : block) deviations.push_back(std::abs(std::log(ns / usual_ns)));
    }
  }
  return deviations.empty() ? std::nullopt : std::optional(kDeviationPerMedianDeviation * base::median(deviations));
}

// What interrupted calls added to a row is no measure of it. Beside another program most calls may be interrupted, and
// only the fastest can be trusted.
double doubtful_ns(const RunSample& run, const Measure& row) {
  return std::max(row.ns_per_token - (run.had_rivals ? row.fastest_ns_per_token : row.undisturbed_ns_per_token), 0.0);
}

double noise_of_short_run(const Stage& stage) {
  const double total_ns = std::max(static_cast<double>(stage.total_ns), 1.0);
  return static_cast<double>(stage.budget[Activity::kHostSplit]) / total_ns * noise_of_cpu_run(total_ns);
}

}  // namespace

double noise_of_cpu_run(double duration_ns) {
  constexpr double kNoiseOfOneSecond = 0.04;
  constexpr double kMostNoise = 0.3;
  return std::min(kNoiseOfOneSecond * std::sqrt(1e9 / std::max(duration_ns, 1.0)), kMostNoise);
}

RunSample sample_of(const Profile& profile, const Stage& stage, Measures rows) {
  RunSample run{.rows = std::move(rows)};
  for (const auto& [label, row] : run.rows) run.total_ns += row.ns_per_token;
  if (!profile.filter.picks_rows())
    run.total_ns = (stage.rows_ns + static_cast<double>(stage.drafting_ns)) / std::max(stage.units(), 1.0);
  // Over a long run, the machine's moods average out.
  constexpr double kLengthOfMoodNs = 2e9;
  const double moods = std::max(static_cast<double>(stage.total_ns) / kLengthOfMoodNs, 1.0);
  const std::optional<double> spread = spread_of_steps(stage);
  run.relative_noise = std::hypot(kAssumedRunNoise, noise_of_short_run(stage),
                                  (spread ? kNoisePerSpread * *spread : kLoneStepNoise) / std::sqrt(moods));
  run.had_rivals = was_crowded_out(profile, stage);
  return run;
}

base::Estimate estimate_from_runs(const std::vector<double>& values, double relative_noise) {
  if (values.size() > 1) return base::estimate_mean(values);
  return {values[0], std::pow(values[0] * relative_noise, 2), kAssumedDegreesOfFreedom};
}

base::Estimate Sample::estimate_total(const Sample& other) const {
  std::vector<double> values;
  for (const RunSample& run : runs) values.push_back(run.total_ns);
  base::Estimate estimate = estimate_from_runs(values, runs[0].relative_noise);
  if (runs.size() > 1) return estimate;
  // This noise is a factor. Taken of the slower side's own time, it would grow with the change that it is to judge.
  estimate.variance *= other.runs[0].total_ns / std::max(estimate.value, 1.0);
  double doubt_ns = 0;
  for (const auto& [label, row] : runs[0].rows) doubt_ns += doubtful_ns(runs[0], row);
  estimate.variance += std::pow(kDeviationPerDoubt * doubt_ns, 2);
  return estimate;
}

base::Estimate Sample::estimate_row(const std::vector<Measure>& of_runs) const {
  std::vector<double> values;
  for (const Measure& row : of_runs) values.push_back(row.ns_per_token);
  const RunSample& first = runs[0];
  base::Estimate estimate =
      estimate_from_runs(values, std::hypot(first.relative_noise, of_runs[0].is_op ? 0 : kNoiseOutsideOps));
  if (runs.size() == 1)
    estimate.variance += std::pow(kDeviationPerDoubt * doubtful_ns(first, of_runs[0]), 2) +
                         std::pow(kRowNoiseAsShareOfPhase * first.total_ns, 2);
  return estimate;
}

// An outlier is told by its modified z-score (Iglewicz and Hoaglin, 1993). A few runs may be nearly equal by chance, so
// it must also be much slower.
std::vector<size_t> Sample::disturbed_runs() const {
  constexpr size_t kLeastRuns = 4;
  constexpr double kMostDeviations = 3.5 * kDeviationPerMedianDeviation;
  constexpr double kLeastSlowdown = 1.3;
  std::vector<double> values;
  for (const RunSample& run : runs) values.push_back(run.total_ns);
  const double usual_ns = base::median(values);
  for (double& value : values) value = std::abs(value - usual_ns);
  const double limit_ns = std::max(usual_ns + kMostDeviations * base::median(values), kLeastSlowdown * usual_ns);
  std::vector<size_t> numbers;
  for (const RunSample& run : runs) {
    if (run.had_rivals || (runs.size() >= kLeastRuns && run.total_ns > limit_ns)) numbers.push_back(run.number);
  }
  return numbers;
}

bool Sample::leave_out(const std::vector<size_t>& numbers) {
  constexpr size_t kLeastLeft = 2;
  if (runs.size() - numbers.size() < std::max(kLeastLeft, numbers.size())) return false;
  std::erase_if(runs, [&](const RunSample& run) { return std::ranges::count(numbers, run.number) > 0; });
  return true;
}

}  // namespace opscope::analyze
