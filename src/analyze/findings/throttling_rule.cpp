// A GPU that lowers its clock to stay within its limits of power and heat.
#include "analyze/findings/rule.h"
#include "analyze/profile/token_time.h"

namespace opscope::analyze {
namespace {

const char* advice_on_throttling(uint64_t reasons) {
  if (reasons & model::clock_reason::kHeat) return "Give the GPU more air: check its fans, and the room around it.";
  if (reasons != model::clock_reason::kPowerLimit)
    return "Check the GPU's cooling and its power cables, and whether the power supply is large enough.";
  return "`nvidia-smi -q -d POWER` shows whether the limit can be raised, and `nvidia-smi -pl WATTS` raises it.";
}

}  // namespace

// The cost is an upper bound: it takes all of the GPU's work to speed up with the clock, which waits for memory do not.
// The clock to compare with is the best that the GPU reached unthrottled in this run, since few ever reach their top.
Verdict throttled(const Evidence& evidence) {
  constexpr double kLeastThrottledNs = 500e6;
  Verdict worst;
  for (const auto& [name, sensor] : evidence.profile.sensors) {
    const auto found = sensor.of_stage.find(evidence.stage_index);
    const bool is_ours =
        sensor.is_surely_used || std::ranges::count_if(evidence.profile.sensors,
                                                       [](const auto& entry) { return entry.second.last.is_gpu; }) == 1;
    if (!is_ours || found == sensor.of_stage.end() || found->second.throttled_ns < kLeastThrottledNs) continue;
    const SensorSum& sum = found->second;
    const double share = sum.throttled_ns / sum.clocked_ns;
    const double held_mhz = sum.throttled_mhz_times_ns / sum.throttled_ns;
    // An idle GPU's clock is low too, and says nothing of what it could do.
    const double free_mhz =
        sensor.best_clock_mhz > held_mhz ? sensor.best_clock_mhz.value_or(0) : sensor.last.top_clock_mhz.value_or(0);
    const double cost_ns =
        free_mhz > 0 ? token_time_of(evidence.stage).device_busy_ns * share * (1 - held_mhz / free_mhz) : 0;
    if (cost_ns < 0.05 * evidence.total_ns() || (worst && cost_ns <= static_cast<double>(worst->cost_ns))) continue;
    worst =
        finding("throttled", cost_ns,
                fmt::format("{} was held to {} of {} MHz by {}, for {} of {}. That costs up to {} of the phase.", name,
                            format_count(held_mhz), format_count(free_mhz), name_of_throttling(sum.throttling),
                            format_share(share), evidence.profile.stage_name(evidence.stage),
                            format_share(cost_ns / evidence.total_ns())),
                advice_on_throttling(sum.throttling));
  }
  return worst;
}

}  // namespace opscope::analyze
