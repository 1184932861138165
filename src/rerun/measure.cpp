#include "rerun/measure.h"

#include <chrono>

#include "base/text.h"
#include "rerun/op_graph.h"
#include "rerun/worker.h"

namespace opscope::rerun {
namespace {

constexpr char kHardware = 'h';
constexpr char kLacksRepacking = 'l';
constexpr char kVersion = 'v';
constexpr char kResult = 'r';
constexpr char kTurn = 't';

constexpr int64_t kLongestTurnNs = 25'000'000;

// The first graph of a turn finds the caches full of the other build's data, and its threads asleep.
std::vector<double> take_turn(const OpGraph& graph, int64_t turn_ns) {
  graph.compute_ns();
  std::vector<double> call_ns;
  for (const auto end = std::chrono::steady_clock::now() + std::chrono::nanoseconds(turn_ns);
       call_ns.empty() || std::chrono::steady_clock::now() < end;)
    call_ns.push_back(graph.compute_ns());
  return call_ns;
}

Worker::Answer prepare_worker(const analyze::Profile& profile, const Case& chosen, const Build& build,
                              int64_t turn_ns) {
  const auto ggml = std::make_shared<GgmlBuild>(build.libraries, chosen.backend, chosen.total->threads);
  std::shared_ptr<OpGraph> graph;
  try {
    graph = std::make_shared<OpGraph>(*ggml, chosen.to_run(profile), turn_ns / 2, std::nullopt);
  } catch (const base::Error&) {
    // As llama.cpp would, for a build that has no repacked kernel for this type on this processor.
    graph = std::make_shared<OpGraph>(*ggml, chosen.to_run(profile), turn_ns / 2, "");
  }
  for (int i = 0; i < kWarmUpGraphs; ++i) graph->compute_ns();
  return [ggml, graph, turn_ns](char question) {
    switch (question) {
      case kHardware: return ggml->hardware();
      case kLacksRepacking: return std::string(graph->lacks_repacking() ? "yes" : "");
      case kVersion: return ggml->version();
      case kResult: return packed(graph->result());
      default: return packed(take_turn(*graph, turn_ns));
    }
  };
}

// Of the geometric mean, at 95%.
base::Interval interval_of_logs(std::span<const double> logs) {
  const base::Estimate mean = base::estimate_mean(logs);
  const double half = base::student_t(mean.degrees_of_freedom) * std::sqrt(mean.variance);
  return {std::exp(mean.value), std::exp(mean.value - half), std::exp(mean.value + half)};
}

// One process for each build.
class Round {
 public:
  Round(const analyze::Profile& profile, const Case& chosen, const std::vector<Build>& builds, int64_t time_ns)
      : builds_(builds), turns_(static_cast<size_t>(std::max<int64_t>(time_ns / (2 * kLongestTurnNs), 1))) {
    const int64_t turn_ns = std::min(time_ns / 2, kLongestTurnNs);
    for (const Build& build : builds)
      workers_.push_back(std::make_unique<Worker>([&] { return prepare_worker(profile, chosen, build, turn_ns); }));
  }

  std::string ask(size_t side, char question) try {
    return workers_[side]->ask(question);
  } catch (const base::Error& error) {
    throw error.within(builds_[side].name);
  }

  // The median time of a call, for each build. They go first in turn.
  std::vector<double> time_calls() {
    std::vector<std::vector<double>> call_ns(builds_.size());
    for (size_t turn = 0; turn < turns_ * builds_.size(); ++turn) {
      const size_t side = (turn + turn / 2) % builds_.size();
      std::ranges::copy(unpacked<double>(ask(side, kTurn)), std::back_inserter(call_ns[side]));
    }
    std::vector<double> medians(call_ns.size());
    std::ranges::transform(call_ns, medians.begin(), base::median);
    return medians;
  }

 private:
  const std::vector<Build>& builds_;
  size_t turns_;  // of each; half of a turn goes into warming up
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace

// A single wrong value among thousands hardly moves the mean, so the largest difference has a limit too.
Agreement compare_results(std::span<const float> first, std::span<const float> second, bool sums_products) {
  constexpr double kMostOfTypicalValue = 0.25;
  if (first.size() != second.size()) return {INFINITY, false};
  double squares = 0;
  double squared_differences = 0;
  double largest_difference = 0;
  double values = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    if (!std::isfinite(first[i]) || !std::isfinite(second[i])) {
      if (first[i] == second[i] || (std::isnan(first[i]) && std::isnan(second[i]))) continue;
      return {INFINITY, false};
    }
    const double difference = double{first[i]} - second[i];
    squares += double{first[i]} * first[i];
    squared_differences += difference * difference;
    largest_difference = std::max(largest_difference, std::abs(difference));
    values += first[i] != 0 ? 1 : 0;
  }
  if (squared_differences == 0) return {0, true};
  const double error = squared_differences / squares;
  return {error, error <= (sums_products ? 5e-4 : 1e-6) &&
                     largest_difference <= kMostOfTypicalValue * std::sqrt(squares / values)};
}

Measurement measure(const analyze::Profile& profile, const Case& chosen, const std::vector<Build>& builds,
                    Effort effort, const std::function<void(double)>& progress) {
  const bool sums_products = std::ranges::any_of(std::array{"MUL_MAT", "ATTN", "CONV", "OUT_PROD", "DELTA_NET"},
                                                 [&](const char* part) { return base::contains(chosen.op, part); });
  Measurement measurement;
  std::vector<std::vector<double>> log_ns(builds.size());
  std::vector<double> log_speedups;
  for (uint32_t number = 0; number < effort.processes; ++number) {
    progress(static_cast<double>(number) / effort.processes);
    Round round(profile, chosen, builds, effort.time_ns / effort.processes);
    for (size_t side = 0; side < builds.size(); ++side) {
      const std::string hardware = round.ask(side, kHardware);
      if (number == 0)
        measurement.of_build.push_back(
            {{}, hardware, round.ask(side, kVersion), !round.ask(side, kLacksRepacking).empty()});
    }
    const std::vector<double> call_ns = round.time_calls();
    for (size_t side = 0; side < builds.size(); ++side) log_ns[side].push_back(std::log(call_ns[side]));
    if (builds.size() < 2) continue;
    log_speedups.push_back(std::log(call_ns[0] / call_ns[1]));
    // In every round, since a race between threads need not show each time.
    if (!measurement.agreement || measurement.agreement->holds)
      measurement.agreement = compare_results(unpacked<float>(round.ask(0, kResult)),
                                              unpacked<float>(round.ask(1, kResult)), sums_products);
  }
  for (size_t side = 0; side < builds.size(); ++side)
    measurement.of_build[side].call_ns = interval_of_logs(log_ns[side]);
  if (!log_speedups.empty()) measurement.speedup = interval_of_logs(log_speedups);
  return measurement;
}

}  // namespace opscope::rerun
