// Threads and memory on the host.
#include <algorithm>

#include "analyze/command_line.h"
#include "analyze/findings/rule.h"

namespace opscope::analyze {
namespace {

// Each thread's work, over the splits that had this many.
std::vector<double> work_of_threads(const Evidence& evidence, uint32_t threads) {
  std::vector<double> work_ns(threads);
  for (const model::Split& split : evidence.trace.splits) {
    if (split.timed_threads != threads || evidence.profile.stage_of_span(split.span) != evidence.stage_index) continue;
    for (size_t op = 0; op < split.op_count; ++op) {
      const auto times = evidence.trace.threads_of(split, op);
      for (size_t thread = 0; thread < threads; ++thread) work_ns[thread] += times[thread].work_ns;
    }
  }
  return work_ns;
}

// From the first reading within the stage, since the one before may include the loading, to the first after it.
model::Usage usage_during(const Evidence& evidence) {
  const std::vector<model::Usage>& readings = evidence.process().usage;
  if (readings.empty()) return {};
  const auto& steps = evidence.profile.timeline.steps;
  const auto at_or_after = [&](int64_t ns) {
    return std::min(std::ranges::lower_bound(readings, ns, {}, &model::Usage::time_ns), readings.end() - 1);
  };
  const model::Usage& first = *at_or_after(steps[evidence.stage.steps.front()].start_ns);
  const model::Usage& last = *at_or_after(steps[evidence.stage.steps.back()].end_ns);
  return {last.time_ns - first.time_ns,           last.cpu_ns - first.cpu_ns,           0,
          last.major_faults - first.major_faults, last.preemptions - first.preemptions, 0};
}

}  // namespace

Verdict barrier_wait(const Evidence& evidence) {
  double wait_ns = 0;
  uint32_t threads = 0;
  for (const OpTotal* total : evidence.totals) {
    if (total->on_device || !total->wait_known) continue;
    wait_ns += total->wait_ns;
    threads = std::max(threads, total->threads);
  }
  const int64_t cores = evidence.trace.run.cores;
  const bool too_many = cores > 0 && threads > cores;
  // Healthy threads wait for a tenth to a quarter of a small model's time.
  constexpr uint32_t kMostThreads = 4096;
  if (threads < 2 || threads > kMostThreads || wait_ns < (too_many ? 0.15 : 0.4) * evidence.total_ns())
    return std::nullopt;
  const std::string seen = "Threads wait at barriers for " + evidence.share_of_stage(wait_ns);
  const bool batches_have_their_own = CommandLine(evidence.process().command).has({"-tb", "--threads-batch"});
  const char* flag = evidence.stage.phase == Phase::kPrefill && batches_have_their_own ? "-tb" : "-t";
  if (too_many) {
    return finding("barrier-wait", wait_ns, fmt::format("{}: there are {} of them on {} cores.", seen, threads, cores),
                   fmt::format("Use {} {}.", flag, cores));
  }
  const std::vector<double> work_ns = work_of_threads(evidence, threads);
  const auto [least_ns, most_ns] = std::ranges::minmax(work_ns);
  const model::Usage usage = usage_during(evidence);
  const bool preempted = usage.time_ns > 0 && usage.preemptions > usage.time_ns / 20'000'000;
  const std::string cause = preempted                  ? fmt::format("other programs took their cores {} times",
                                                                     format_count(static_cast<double>(usage.preemptions)))
                            : most_ns > 1.5 * least_ns ? fmt::format("one works {} times as long as another",
                                                                     format_number(most_ns / std::max(least_ns, 1.0)))
                                                       : "the ops are too small to share among so many";
  return finding("barrier-wait", wait_ns, fmt::format("{}: {}.", seen, cause),
                 fmt::format("Try {} {}{}", flag, std::max(preempted ? threads - 1 : threads / 2, 1U),
                             preempted ? ", or stop the other programs." : ", on cores of one kind (taskset or -C)."));
}

Verdict page_faults(const Evidence& evidence) {
  constexpr int64_t kLeastFaults = 50;
  const model::Usage usage = usage_during(evidence);
  if (usage.major_faults < kLeastFaults || usage.time_ns <= 0) return std::nullopt;
  // The time at stake is what the steps took beyond the fastest run of each op.
  double excess_ns = 0;
  double weight_bytes = 0;
  for (const OpTotal* total : evidence.totals) {
    if (total->on_device) continue;
    excess_ns += total->total_ns - static_cast<double>(total->least_ns) * total->calls;
    if (total->cost)
      weight_bytes += total->cost->weight_bytes / std::max(static_cast<double>(evidence.stage.graphs), 1.0);
  }
  const auto memory_bytes = static_cast<double>(evidence.trace.run.memory_bytes);
  const bool too_large = memory_bytes > 0 && weight_bytes > 0.8 * memory_bytes;
  // Then even the fastest run waited for the disk.
  if (too_large) excess_ns = std::max(excess_ns, evidence.total_ns() / 2);
  if (excess_ns < 0.1 * evidence.total_ns()) return std::nullopt;
  const std::string seen =
      fmt::format("{} page faults went to the disk during {}", format_count(static_cast<double>(usage.major_faults)),
                  evidence.profile.stage_name(evidence.stage));
  if (too_large) {
    return finding("page-faults", excess_ns,
                   fmt::format("{}: each graph reads {} of weights, and there are {} of memory.", seen,
                               format_bytes(weight_bytes), format_bytes(memory_bytes)),
                   "Use a smaller quantisation, offload layers with -ngl, or allow more memory.");
  }
  return finding(
      "page-faults", excess_ns, fmt::format("{}, and cost up to {}.", seen, format_time(excess_ns)),
      fmt::format("Read the weights in at the start and keep them, with {}; newer builds call that --load-mode none.",
                  evidence.flag("--no-mmap or --mlock", "-mmp 0")));
}

}  // namespace opscope::analyze
