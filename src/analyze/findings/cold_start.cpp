#include "analyze/findings/cold_start.h"

#include "analyze/findings/rule.h"
#include "analyze/profile/token_time.h"
#include "analyze/tables/remainders.h"

namespace opscope::analyze {
namespace {

double gaps_of(const StepSample& step) {
  const int64_t in_graphs_ns =
      step.budget[Activity::kDeviceSplit] + step.budget[Activity::kHostSplit] + step.budget[Activity::kInGraph];
  return std::max(static_cast<double>(in_graphs_ns) - step.ops.value().total_ns, 0.0);
}

std::string advice_on_cold_start(const Profile& profile, double cold_ns) {
  constexpr double kLongerThanLoadingNs = 2e9;
  const std::string once = "That comes once, so judge speed by a longer run, or leave its start out with --from.";
  if (profile.survey.device_backends.empty())
    return "A weight's pages are read in, and a library such as BLAS starts up, when first used. " + once;
  if (cold_ns < kLongerThanLoadingNs) return "A GPU loads each kernel when it is first used. " + once;
  if (!profile.survey.device_backends.front().starts_with("CUDA"))
    return "The driver most likely compiled the kernels. See that its cache is kept from one start to the next. " +
           once;
  return "The driver most likely compiled the kernels, as it must if the build has no code for this GPU. Build with "
         "-DCMAKE_CUDA_ARCHITECTURES=native, or keep ~/.nv/ComputeCache from one start to the next.";
}

}  // namespace

// As for a cold call, a first step's gaps must be several times those of later steps. Where there is no later step,
// they are held against the phase's ops.
double cold_gaps_ns(const Profile& profile, uint32_t stage_index) {
  constexpr double kColdFactor = 5;
  const Stage& stage = profile.stages[stage_index];
  std::vector<double> later_ns;
  for (const StepSample& step : stage.steps.with_ops.items()) {
    if (step.number > 0) later_ns.push_back(gaps_of(step));
  }
  const double usual_ns = later_ns.empty() ? stage.op_ns / static_cast<double>(std::max<size_t>(stage.steps.count(), 1))
                                           : base::percentile(later_ns, 0.5);
  double cold_ns = 0;
  for (const StepSample& step : stage.steps.with_ops.items()) {
    if (step.is_early && gaps_of(step) >= kColdFactor * usual_ns)
      cold_ns += gaps_of(step) - (later_ns.empty() ? 0 : usual_ns);
  }
  return std::clamp(cold_ns, 0.0, std::max(between_ops_ns(stage), 0.0));
}

Verdict cold_start(const Profile& profile) {
  constexpr double kLeastNs = 20e6;
  constexpr double kLeastShare = 0.25;
  double calls_ns = 0;
  double gaps_ns = 0;
  for (uint32_t index = 0; index < profile.stages.size(); ++index) {
    if (!profile.counts_in_rows(profile.stages[index])) continue;
    calls_ns += profile.stages[index].cold_ns;
    gaps_ns += cold_gaps_ns(profile, index);
  }
  // A note tells of what opscope's own set-up took.
  const double cold_ns = calls_ns + std::max(gaps_ns - profile.survey.own_set_up_ns, 0.0);
  if (cold_ns < std::max(kLeastNs, kLeastShare * profile.rows_ns)) return std::nullopt;
  return finding(
      "cold-start", cold_ns,
      fmt::format("The first graphs were cold, which cost {} of the {} of work: {} in ops' first calls, and {} "
                  "between ops.",
                  format_share(cold_ns / profile.rows_ns), format_time(profile.rows_ns), format_time(calls_ns),
                  format_time(cold_ns - calls_ns)),
      advice_on_cold_start(profile, cold_ns));
}

}  // namespace opscope::analyze
