#include "analyze/profile/usage.h"

#include <algorithm>
#include <cmath>

namespace opscope::analyze {
namespace {

// From the first reading within the stage, since the one before may include the loading, to the first after it.
std::pair<Reading, Reading> readings_around(const Profile& profile, const Stage& stage) {
  const std::vector<Reading> readings = profile.survey.readings_of(stage.process);
  if (readings.empty()) return {};
  const auto at_or_after = [&](int64_t ns) {
    const auto time_of = [](const Reading& reading) { return reading.usage.time_ns; };
    return *std::min(std::ranges::lower_bound(readings, ns, {}, time_of), readings.end() - 1);
  };
  return {at_or_after(stage.steps.first_start_ns), at_or_after(stage.steps.last_end_ns)};
}

uint32_t threads_of(const Profile& profile, const Stage& stage) {
  uint32_t threads = 0;
  for (const uint32_t index : stage.totals) {
    if (!profile.totals[index].on_device) threads = std::max(threads, profile.totals[index].threads);
  }
  return threads;
}

}  // namespace

model::Usage usage_during(const Profile& profile, const Stage& stage) {
  const auto [before, after] = readings_around(profile, stage);
  const model::Usage& first = before.usage;
  const model::Usage& last = after.usage;
  return {.time_ns = last.time_ns - first.time_ns,
          .cpu_ns = last.cpu_ns - first.cpu_ns,
          .major_faults = last.major_faults - first.major_faults,
          .preemptions = last.preemptions - first.preemptions};
}

std::optional<bool> has_rivals(const Profile& profile, const Stage& stage) {
  // The kernel's own work and opscope's writer stay below the first. The kernel counts in ticks of 10 ms.
  constexpr double kLeastCores = 0.2;
  constexpr int64_t kMarginNs = 50'000'000;
  std::vector<model::Usage> known;
  for (const Reading& reading : profile.survey.readings_of(stage.process)) {
    if (reading.usage.others_cpu_ns) known.push_back(reading.usage);
  }
  if (known.size() < 2) return std::nullopt;
  const auto at_or_after = [&](int64_t ns) { return std::ranges::lower_bound(known, ns, {}, &model::Usage::time_ns); };
  const model::Usage& before = *(std::max(at_or_after(stage.steps.first_start_ns - kMarginNs), known.begin() + 1) - 1);
  const model::Usage& after = *std::min(at_or_after(stage.steps.last_end_ns + kMarginNs), known.end() - 1);
  if (after.time_ns - before.time_ns < kMarginNs) return std::nullopt;
  const int64_t free_cores = std::max<int64_t>(profile.catalog.run.cores - std::max(threads_of(profile, stage), 1U), 0);
  return static_cast<double>(after.others_cpu_ns.value_or(0) - before.others_cpu_ns.value_or(0)) >
         (static_cast<double>(free_cores) + kLeastCores) * static_cast<double>(after.time_ns - before.time_ns);
}

double CoreShortage::share_advancing() const { return std::pow(share_received, threads); }

std::optional<CoreShortage> core_shortage_of(const Profile& profile, const Stage& stage) {
  // Threads also lose CPU time by sleeping at barriers. With a rival, they run for a few milliseconds at a time.
  constexpr int64_t kLongestTurnNs = 20'000'000;
  constexpr double kLeastWantedNs = 2e8;
  constexpr double kEnoughReceived = 0.85;
  const model::Usage usage = usage_during(profile, stage);
  if (usage.cpu_ns <= 0 || usage.preemptions <= usage.cpu_ns / kLongestTurnNs) return std::nullopt;
  const uint32_t threads = threads_of(profile, stage);
  if (!has_rivals(profile, stage).value_or(true)) return std::nullopt;
  // More threads than cores are each other's rivals.
  const int64_t cores = profile.catalog.run.cores;
  if (threads == 0 || (cores > 0 && threads > cores)) return std::nullopt;
  const auto [before, after] = readings_around(profile, stage);
  const double wanted_ns = after.wanted_cpu_ns - before.wanted_cpu_ns;
  const auto received_ns = static_cast<double>(usage.cpu_ns);
  if (wanted_ns < kLeastWantedNs || received_ns > kEnoughReceived * wanted_ns) return std::nullopt;
  return CoreShortage{threads, received_ns / wanted_ns, usage.preemptions};
}

bool was_crowded_out(const Profile& profile, const Stage& stage) {
  return has_rivals(profile, stage).value_or(false) || core_shortage_of(profile, stage).has_value();
}

}  // namespace opscope::analyze
