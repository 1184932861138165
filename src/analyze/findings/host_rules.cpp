// Threads and memory on the host.
#include <algorithm>

#include "analyze/findings/rule.h"
#include "analyze/profile/usage.h"

namespace opscope::analyze {
namespace {

// Each thread's work, over the splits that had this many.
std::vector<double> work_of_threads(const Evidence& evidence, uint32_t threads) {
  const auto found = evidence.stage.thread_work_ns.find(threads);
  return found == evidence.stage.thread_work_ns.end() ? std::vector<double>(threads) : found->second;
}

std::string spell_threads(const Evidence& evidence, int64_t threads) {
  const Program program = evidence.program();
  return evidence.stage.phase == Phase::kPrefill && program.command.has({"-tb", "--threads-batch"})
             ? fmt::format("-tb {}", threads)
             : program.spell(Knob::kThreads, threads);
}

}  // namespace

Verdict barrier_wait(const Evidence& evidence) {
  double wait_ns = 0;
  double interrupted_ns = 0;
  uint32_t threads = 0;
  for (const OpTotal* total : evidence.totals) {
    if (total->on_device || !total->wait_known) continue;
    wait_ns += total->wait_ns;
    interrupted_ns +=
        std::clamp(total->total_ns * (1 - evidence.profile.median_over_mean(*total)), 0.0, total->wait_ns);
    threads = std::max(threads, total->threads);
  }
  const int64_t cores = evidence.catalog.run.cores;
  const bool too_many = cores > 0 && threads > cores;
  // Healthy threads wait for a tenth to a quarter of a small model's time.
  constexpr double kLeastWaitShare = 0.4;
  constexpr uint32_t kMostThreads = 4096;
  if (threads < 2 || threads > kMostThreads || wait_ns < (too_many ? 0.15 : kLeastWaitShare) * evidence.total_ns())
    return std::nullopt;
  const std::string seen = "Threads wait at barriers for " + evidence.share_of_stage(wait_ns);
  if (too_many) {
    return finding("barrier-wait", wait_ns, fmt::format("{}: there are {} of them on {} cores.", seen, threads, cores),
                   fmt::format("Use {}.", spell_threads(evidence, cores)));
  }
  const std::vector<double> work_ns = work_of_threads(evidence, threads);
  const auto [least_ns, most_ns] = std::ranges::minmax(work_ns);
  const bool is_uneven = most_ns > 1.5 * least_ns;
  const model::Usage usage = usage_during(evidence.profile, evidence.stage);
  // Threads that spin at a barrier also yield their cores, to each other and to the program's other threads.
  const bool preempted =
      has_rivals(evidence.profile, evidence.stage).value_or(false) && usage.preemptions > usage.time_ns / 20'000'000;
  // A thread that is held up now and then makes the others wait too, but fewer threads would gain nothing from that.
  if (!preempted && wait_ns - interrupted_ns < kLeastWaitShare * (evidence.total_ns() - interrupted_ns))
    return std::nullopt;
  const std::string cause = preempted   ? fmt::format("other programs took their cores {} times",
                                                      format_count(static_cast<double>(usage.preemptions)))
                            : is_uneven ? fmt::format("one works {} times as long as another",
                                                      format_number(most_ns / std::max(least_ns, 1.0)))
                                        : "the ops are too small to share among so many";
  return finding(
      "barrier-wait", wait_ns, fmt::format("{}: {}.", seen, cause),
      fmt::format("Try {}{}", spell_threads(evidence, std::max(preempted ? threads - 1 : threads / 2, 1U)),
                  preempted                                           ? ", or stop the other programs."
                  : is_uneven && evidence.catalog.run.is_from_windows ? ", on cores of one kind (start /affinity)."
                  : is_uneven                                         ? ", on cores of one kind (taskset)."
                                                                      : "."));
}

Verdict busy_cores(const Evidence& evidence) {
  const std::optional<CoreShortage> shortage = core_shortage_of(evidence.profile, evidence.stage);
  if (!shortage) return std::nullopt;
  double cpu_ops_ns = 0;
  for (const OpTotal* total : evidence.totals) cpu_ops_ns += total->on_device ? 0 : total->total_ns;
  const double lost_ns = cpu_ops_ns * (1 - shortage->share_advancing());
  if (lost_ns < 0.1 * evidence.total_ns()) return std::nullopt;
  const auto cores_left = std::max(static_cast<uint32_t>(shortage->threads * shortage->share_received), 1U);
  return finding(
      "busy-cores", lost_ns,
      fmt::format("Other programs took the cores {} times during {}, so it got {} of the CPU time that it wanted.",
                  format_count(static_cast<double>(shortage->preemptions)), evidence.profile.stage_name(evidence.stage),
                  format_share(shortage->share_received)),
      shortage->threads == 1 ? "Stop those programs, or move this one to an idle core (taskset)."
                             : fmt::format("Stop those programs, or try {}.", spell_threads(evidence, cores_left)));
}

Verdict page_faults(const Evidence& evidence) {
  constexpr int64_t kLeastFaults = 50;
  const model::Usage usage = usage_during(evidence.profile, evidence.stage);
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
  const auto memory_bytes = static_cast<double>(evidence.catalog.run.memory_bytes);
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
                   "Use a smaller quantisation, move layers to a GPU, or allow more memory.");
  }
  const std::string flags = evidence.program().spell_any({{Knob::kLockWeights, 0}, {Knob::kNoMapping, 0}});
  return finding("page-faults", excess_ns, fmt::format("{}, and cost up to {}.", seen, format_time(excess_ns)),
                 flags.empty() ? "Free some memory, so that the weights can stay in it."
                               : fmt::format("Read the weights in at the start and keep them, with {}.", flags));
}

}  // namespace opscope::analyze
