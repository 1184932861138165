#include "analyze/findings/usage.h"

#include <algorithm>
#include <cmath>

namespace opscope::analyze {
namespace {

struct Readings {
  model::Usage first;
  model::Usage last;
};

// From the first reading within the stage, since the one before may include the loading, to the first after it.
Readings readings_around(const Evidence& evidence) {
  const std::vector<model::Usage>& readings = evidence.process().usage;
  if (readings.empty()) return {};
  const auto& steps = evidence.profile.timeline.steps;
  const auto at_or_after = [&](int64_t ns) {
    return *std::min(std::ranges::lower_bound(readings, ns, {}, &model::Usage::time_ns), readings.end() - 1);
  };
  return {at_or_after(steps[evidence.stage.steps.front()].start_ns),
          at_or_after(steps[evidence.stage.steps.back()].end_ns)};
}

// Only time within splits counts: a server that waits for requests wants no core.
double cpu_wanted_ns(const Evidence& evidence) {
  const model::Trace& trace = evidence.trace;
  const Readings readings = readings_around(evidence);
  double wanted_ns = 0;
  for (const model::Split& split : trace.splits) {
    const model::Span& span = trace.spans[split.span];
    if (split.on_device || &trace.run.processes[trace.tracks[span.track].process] != &evidence.process()) continue;
    const int64_t overlap_ns =
        std::min(span.end_ns(), readings.last.time_ns) - std::max(span.start_ns, readings.first.time_ns);
    if (overlap_ns > 0) wanted_ns += static_cast<double>(overlap_ns) * split.threads;
  }
  return wanted_ns;
}

}  // namespace

model::Usage usage_during(const Evidence& evidence) {
  const auto [first, last] = readings_around(evidence);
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
  const int64_t cores = evidence.trace.run.cores;
  if (threads == 0 || (cores > 0 && threads > cores)) return std::nullopt;
  const double wanted_ns = cpu_wanted_ns(evidence);
  const auto received_ns = static_cast<double>(usage.cpu_ns);
  if (wanted_ns < kLeastWantedNs || received_ns > kEnoughReceived * wanted_ns) return std::nullopt;
  return CoreShortage{threads, received_ns / wanted_ns, usage.preemptions};
}

}  // namespace opscope::analyze
