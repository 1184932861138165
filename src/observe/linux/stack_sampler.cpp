#include "observe/linux/stack_sampler.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <utility>

#include "capture/event_records.h"
#include "observe/observer.h"

namespace opscope::observe {
namespace {

// Neither is a round number, so that samples do not keep step with a program's timers.
constexpr uint64_t kSparsePeriodNs = 76'923'077;
// For one busy thread. A sample holds its thread up for some microseconds, and at the next barrier all the others too.
// So the period grows with their number, and the samples of all together stay at 350 a second.
constexpr uint64_t kDensePeriodNs = 2'857'171;
constexpr size_t kMostFrames = 100'000;

std::string explain_refusal(int error) {
  int paranoia = 0;
  std::ifstream("/proc/sys/kernel/perf_event_paranoid") >> paranoia;
  if (error == ENOMEM || error == EMFILE) {
    return fmt::format("Some threads' call stacks were not sampled, for want of {}.",
                       error == ENOMEM ? "locked memory; raise `ulimit -l`" : "file descriptors; raise `ulimit -n`");
  }
  if (error == EACCES && paranoia > 2) {
    return fmt::format(
        "Call stacks cannot be sampled, because kernel.perf_event_paranoid is {}. Allow it with `sudo sysctl "
        "kernel.perf_event_paranoid=2`.",
        paranoia);
  }
  return fmt::format(
      "Call stacks cannot be sampled, because perf_event_open failed: {}. A container needs `--cap-add=PERFMON`, a "
      "systemd service needs `SystemCallFilter=@debug`, and kernel.perf_event_paranoid must be 2 or less.",
      std::strerror(error));
}

}  // namespace

std::string obstacle_to_stacks() {
  const int error = SampledThread(getpid(), kSparsePeriodNs, false, SampledThread::kSmallRingBytes).error();
  return error == 0 ? "" : explain_refusal(error);
}

StackSampler::StackSampler(const drain::ProcessSlot& slot, const launch::SendObserved& send, bool is_dense)
    : target_(slot, send),
      is_dense_(is_dense),
      code_(target_.pid(), is_dense),
      period_ns_(is_dense ? kDensePeriodNs : kSparsePeriodNs) {
  start_sampling(target_.pid());
  if (is_dense) seen_before_ = launch::threads_of(target_.pid());
}

uint32_t StackSampler::own_id_of(pid_t tid) const {
  if (!target_.has_own_pid_namespace()) return static_cast<uint32_t>(tid);
  const std::string ids = launch::status_of(tid, "NSpid");
  return static_cast<uint32_t>(std::strtoul(ids.c_str() + (ids.rfind('\t') + 1), nullptr, 10));
}

void StackSampler::start_sampling(pid_t tid) {
  if (threads_.contains(tid)) return;
  Thread& thread = threads_[tid] = {
      own_id_of(tid), std::make_unique<SampledThread>(tid, period_ns_, is_dense_, SampledThread::kSmallRingBytes)};
  const int error = thread.events->error();
  // Those who did not ask for stacks are not told that there are none.
  if (error != 0 && error != ESRCH && is_dense_) add_note("stacks-refused", explain_refusal(error));
}

// The thread that computes a graph takes part in each of its ops, and does the work between graphs. So it alone shows
// where the time goes, at a cost that does not grow with the number of workers.
void StackSampler::find_threads() {
  const auto leader = static_cast<uint32_t>(target_.latest_graph() >> 32);
  const auto is_leader = [&](const auto& entry) { return entry.second.own_id == leader; };
  if (!is_dense_ && (leader == 0 || std::ranges::any_of(threads_, is_leader))) return;
  std::vector<pid_t> threads = launch::threads_of(target_.pid());
  // A worker that is started for one graph would be gone before its first sample.
  for (const pid_t tid : threads) {
    if (threads_.contains(tid)) continue;
    if (own_id_of(tid) == leader || std::ranges::count(seen_before_, tid) > 0) start_sampling(tid);
  }
  std::erase_if(threads_, [&](const auto& entry) { return std::ranges::count(threads, entry.first) == 0; });
  if (is_dense_) seen_before_ = std::move(threads);
}

// It goes by the number of busy threads, and not by the rate of samples, which a server's idle time would lower.
void StackSampler::adjust_period() {
  constexpr uint64_t kEnoughToTell = 7;
  constexpr double kTolerance = 1.25;
  double all_samples = 0;
  uint64_t most_samples = 0;
  for (const auto& [tid, thread] : threads_) {
    all_samples += static_cast<double>(thread.recent_samples);
    most_samples = std::max(most_samples, thread.recent_samples);
  }
  if (!is_dense_ || most_samples < kEnoughToTell) return;
  const double busy_threads = all_samples / static_cast<double>(most_samples);
  const auto wanted_ns = static_cast<uint64_t>(busy_threads * kDensePeriodNs);
  const double change = static_cast<double>(wanted_ns) / static_cast<double>(period_ns_);
  if (change > kTolerance || change < 1 / kTolerance) period_ns_ = wanted_ns | 1;
  for (auto& [tid, thread] : threads_) {
    thread.recent_samples = 0;
    thread.events->set_period(period_ns_);
  }
}

void StackSampler::work() {
  // Some are lost as the first symbols are read.
  constexpr uint64_t kFewLost = 1000;
  target_.begin_batch();
  for (auto& [tid, thread] : threads_) take_samples(tid, thread);
  find_threads();
  adjust_period();
  if (is_dense_ && lost_samples_ > kFewLost + samples_ / 10) {
    add_note("stack-samples-lost",
             "Over a tenth of the samples of call stacks were lost, because opscope got no core in time to read them.");
  }
  if (std::exchange(notes_defined_until_, target_.segment() + 1) <= target_.segment()) {
    for (const auto& [id, text] : notes_) target_.add(capture::Note{id, text});
  }
  target_.send();
}

void StackSampler::add_note(const std::string& id, const std::string& text) {
  if (notes_.try_emplace(id, text).second) notes_defined_until_ = 0;
}

uint32_t StackSampler::frame_of(const std::vector<FrameName>& stack) {
  uint32_t caller = 0;
  for (size_t depth = stack.size(); depth-- > 0;) {
    const FrameName& name = stack[depth];
    // Past the limit, a new path of calls begins afresh, so that the number of functions bounds the frames.
    if (frames_.size() >= kMostFrames && !frames_.contains({caller, name})) caller = 0;
    const auto number = static_cast<uint32_t>(frames_.size() + 1);
    KnownFrame& frame = frames_.try_emplace({caller, name}, KnownFrame{number}).first->second;
    if (std::exchange(frame.defined_until, target_.segment() + 1) <= target_.segment())
      target_.add(capture::StackFrame{frame.number, caller, *name.function, *name.module, *name.source});
    caller = frame.number;
  }
  return caller;
}

void StackSampler::take_samples(pid_t tid, Thread& thread) {
  constexpr uint64_t kNearlyFull = 7;
  uint64_t stacks = 0;
  const auto add_sample = [&](const RawSample& sample) {
    const bool has_stack = sample.counted == capture::Counted::kCpuNs;
    const uint32_t frame = has_stack ? frame_of(code_.stack_of(sample)) : 0;
    target_.add(capture::StackSample{target_.ticks_at(sample.ns), thread.own_id, sample.counted, sample.weight, frame});
    stacks += has_stack ? 1 : 0;
  };
  thread.events->drain(add_sample, [&] { code_.note_new_code(); });
  samples_ += stacks;
  thread.recent_samples += stacks;
  lost_samples_ += thread.events->take_lost_count();
  if (is_dense_ && stacks >= kNearlyFull) enlarge_ring(tid, thread);
}

// With more busy threads than this, each is sampled so seldom that a small ring will do.
void StackSampler::enlarge_ring(pid_t tid, Thread& thread) {
  constexpr ptrdiff_t kMostLargeRings = 6;
  const auto is_large = [](const auto& entry) {
    return entry.second.events->ring_bytes() == SampledThread::kLargeRingBytes;
  };
  if (thread.events->ring_bytes() == SampledThread::kLargeRingBytes ||
      std::ranges::count_if(threads_, is_large) >= kMostLargeRings)
    return;
  auto larger = std::make_unique<SampledThread>(tid, period_ns_, true, SampledThread::kLargeRingBytes);
  if (larger->error() == 0) thread.events = std::move(larger);
}

}  // namespace opscope::observe
