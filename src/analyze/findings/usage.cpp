#include "analyze/findings/usage.h"

#include <algorithm>
#include <cmath>

namespace opscope::analyze {
namespace {

// From the first reading within the stage, since the one before may include the loading, to the first after it.
std::pair<Reading, Reading> readings_around(const Evidence& evidence) {
  const std::vector<Reading> readings = evidence.profile.survey.readings_of(evidence.stage.process);
  if (readings.empty()) return {};
  const auto at_or_after = [&](int64_t ns) {
    const auto time_of = [](const Reading& reading) { return reading.usage.time_ns; };
    return *std::min(std::ranges::lower_bound(readings, ns, {}, time_of), readings.end() - 1);
  };
  return {at_or_after(evidence.stage.steps.first_start_ns), at_or_after(evidence.stage.steps.last_end_ns)};
}

}  // namespace

model::Usage usage_during(const Evidence& evidence) {
  const auto [before, after] = readings_around(evidence);
  const model::Usage& first = before.usage;
  const model::Usage& last = after.usage;
  return {.time_ns = last.time_ns - first.time_ns,
          .cpu_ns = last.cpu_ns - first.cpu_ns,
          .major_faults = last.major_faults - first.major_faults,
          .preemptions = last.preemptions - first.preemptions};
}

double CoreShortage::share_advancing() const { return std::pow(share_received, threads); }

std::optional<CoreShortage> core_shortage_of(const Evidence& evidence) {
  // Threads also lose CPU time by sleeping at barriers. With a rival, they run for a few milliseconds at a time.
  constexpr int64_t kLongestTurnNs = 20'000'000;
  constexpr double kLeastWantedNs = 2e8;
  constexpr double kEnoughReceived = 0.85;
  const model::Usage usage = usage_during(evidence);
  if (usage.cpu_ns <= 0 || usage.preemptions <= usage.cpu_ns / kLongestTurnNs) return std::nullopt;
  uint32_t threads = 0;
  for (const OpTotal* total : evidence.totals) {
    if (!total->on_device) threads = std::max(threads, total->threads);
  }
  // More threads than cores are each other's rivals.
  const int64_t cores = evidence.catalog.run.cores;
  if (threads == 0 || (cores > 0 && threads > cores)) return std::nullopt;
  const auto [before, after] = readings_around(evidence);
  const double wanted_ns = after.wanted_cpu_ns - before.wanted_cpu_ns;
  const auto received_ns = static_cast<double>(usage.cpu_ns);
  if (wanted_ns < kLeastWantedNs || received_ns > kEnoughReceived * wanted_ns) return std::nullopt;
  return CoreShortage{threads, received_ns / wanted_ns, usage.preemptions};
}

}  // namespace opscope::analyze
