// The same work, taking longer as the run goes on.
#include "analyze/findings/rule.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

// Among fewer times than this, a quarter's median is still mostly chance.
constexpr size_t kLeastForQuarters = 24;

// The times of work that does not change, in order.
struct Repetitions {
  std::string work;  // in the plural, such as `sampling steps`
  std::string each;  // what a time is of, such as `a token`
  std::string phase;
  std::vector<double> times_ns;
  double count = 0;  // of which the times may be a sample
  std::string advice;
  std::optional<uint32_t> stage = {};
};

// Products with weights do the same work at any depth, so a change in them is the machine's.
std::optional<Repetitions> products_of_decode(const Profile& profile, uint32_t index) {
  // A machine takes seconds to heat up.
  constexpr int64_t kLeastNs = 3'000'000'000;
  const Stage& stage = profile.stages[index];
  if (stage.phase != Phase::kDecode || stage.total_ns < kLeastNs || !stage_has::steps(profile, stage))
    return std::nullopt;
  // A server's batches differ in size, and only equal ones compare.
  std::map<int64_t, std::vector<double>> times_of_size;
  for (const StepSample& step : stage.steps.with_ops.items()) {
    const double products_ns = step.ops.value().weight_products_ns;
    if (products_ns > 0) times_of_size[step.tokens.value_or(1)].push_back(products_ns / step.units());
  }
  const auto most = std::ranges::max_element(times_of_size, {}, [](const auto& entry) { return entry.second.size(); });
  if (most == times_of_size.end() || most->second.size() < kLeastForQuarters) return std::nullopt;
  return Repetitions{"matrix products",
                     "a token",
                     profile.stage_name(stage),
                     most->second,
                     stage.units(),
                     "Depth does not explain that. Look for throttling by heat or power, or another program that "
                     "started; fewer threads run cooler.",
                     index};
}

std::vector<Repetitions> repetitions_of(const Profile& profile) {
  std::vector<Repetitions> all;
  for (uint32_t stage = 0; stage < profile.stages.size(); ++stage) {
    if (auto products = products_of_decode(profile, stage)) all.push_back(std::move(*products));
  }
  for (const model::PhaseTotal& phase : profile.catalog.phase_totals) {
    if (phase.name != "step") continue;
    all.push_back({"sampling steps",
                   "each",
                   "sampling",
                   {phase.samples_ns.begin(), phase.samples_ns.end()},
                   static_cast<double>(phase.samples_ns.size()),
                   "The device may be heating up. Let it cool between runs that you compare."});
  }
  return all;
}

// A rise without exception shows in a few times, as on a hot phone. A noisy one needs many, and must be larger.
Verdict judge_trend(const Repetitions& repeated) {
  constexpr double kLeastSteadyRise = 1.03;
  constexpr double kLeastNoisyRise = 1.25;
  const std::vector<double>& times_ns = repeated.times_ns;
  const bool is_steady = std::ranges::is_sorted(times_ns);
  if (times_ns.size() < (is_steady ? 3 : kLeastForQuarters)) return std::nullopt;
  const auto part = static_cast<ptrdiff_t>(times_ns.size() < kLeastForQuarters ? 1 : times_ns.size() / 4);
  const double early_ns = base::median({times_ns.begin(), times_ns.begin() + part});
  const double late_ns = base::median({times_ns.end() - part, times_ns.end()});
  if (early_ns <= 0 || late_ns < (is_steady ? kLeastSteadyRise : kLeastNoisyRise) * early_ns) return std::nullopt;
  const std::string more = format_share(late_ns / early_ns - 1);
  const std::string text =
      part == 1 ? fmt::format("Each of the {} {} is slower than the one before, from {} to {} ({} more).",
                              times_ns.size(), repeated.work, format_time(early_ns), format_time(late_ns), more)
                : fmt::format("The same {} take {} {} early in {} and {} late, {} more.", repeated.work,
                              format_time(early_ns), repeated.each, repeated.phase, format_time(late_ns), more);
  Finding found =
      finding("slowing-down", std::round((base::mean(times_ns) - early_ns) * repeated.count), text, repeated.advice);
  found.stage = repeated.stage;
  return found;
}

}  // namespace

Verdict slowing_down(const Profile& profile) {
  Verdict worst;
  for (const Repetitions& repeated : repetitions_of(profile)) {
    Verdict verdict = judge_trend(repeated);
    if (verdict && (!worst || verdict->cost_ns > worst->cost_ns)) worst = std::move(verdict);
  }
  return worst;
}

}  // namespace opscope::analyze
