#include "observe/linux/stack_sampler.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <utility>

#include "capture/event_records.h"

namespace opscope::observe {
namespace {

// Neither is a round number, so that samples do not keep step with a program's timers.
constexpr uint64_t kSparsePeriodNs = 52'631'579;
constexpr uint64_t kShortestDensePeriodNs = 2'004'011;
// A sample holds its thread up for some microseconds, and at the next barrier all the others too. So it is the sum over
// the threads that must be limited.
constexpr double kMostDenseSamplesPerSecond = 600;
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
        "No call stacks were sampled, because kernel.perf_event_paranoid is {}. Allow it with `sudo sysctl "
        "kernel.perf_event_paranoid=2`.",
        paranoia);
  }
  return fmt::format(
      "No call stacks were sampled, because perf_event_open failed: {}. A container needs `--cap-add=PERFMON`, a "
      "systemd service needs `SystemCallFilter=@debug`, and kernel.perf_event_paranoid must be 2 or less.",
      std::strerror(error));
}

}  // namespace

StackSampler::StackSampler(const drain::ProcessSlot& slot, const launch::SendObserved& send, bool is_dense)
    : target_(slot, send),
      is_dense_(is_dense),
      code_(target_.pid(), is_dense),
      period_ns_(is_dense ? kShortestDensePeriodNs : kSparsePeriodNs) {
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
  const int error = threads_.try_emplace(tid, tid, own_id_of(tid), period_ns_, is_dense_).first->second.events.error();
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
  std::erase_if(threads_, [&](const auto& entry) {
    return entry.second.events.error() != 0 && std::ranges::count(threads, entry.first) == 0;
  });
  if (is_dense_) seen_before_ = std::move(threads);
}

void StackSampler::adjust_period() {
  constexpr uint64_t kEnoughToTell = 50;
  constexpr double kTolerance = 1.25;
  if (!is_dense_ || recent_samples_ < kEnoughToTell) return;
  const int64_t now_ns = drain::monotonic_ns();
  const double per_second = 1e9 * static_cast<double>(std::exchange(recent_samples_, 0)) /
                            static_cast<double>(now_ns - std::exchange(counting_since_ns_, now_ns));
  const double excess = per_second / kMostDenseSamplesPerSecond;
  if (excess < kTolerance && excess > 1 / kTolerance) return;
  period_ns_ = std::max(static_cast<uint64_t>(static_cast<double>(period_ns_) * excess), kShortestDensePeriodNs);
  for (auto& [tid, thread] : threads_) thread.events.set_period(period_ns_);
}

void StackSampler::look_around() {
  // Some are lost as the first symbols are read.
  constexpr uint64_t kFewLost = 1000;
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

void StackSampler::take_samples() {
  target_.begin_batch();
  for (auto& entry : threads_) {
    Thread& thread = entry.second;
    const auto add_sample = [&](const RawSample& sample) {
      const bool has_stack = sample.counted == capture::Counted::kCpuNs;
      const uint32_t frame = has_stack ? frame_of(code_.stack_of(sample)) : 0;
      target_.add(
          capture::StackSample{target_.ticks_at(sample.ns), thread.own_id, sample.counted, sample.weight, frame});
      recent_samples_ += has_stack ? 1 : 0;
      ++samples_;
    };
    thread.events.drain(add_sample, [&] { code_.note_new_code(); });
    lost_samples_ += thread.events.take_lost_count();
  }
}

void StackSampler::add_descriptors(std::vector<pollfd>& descriptors) const {
  for (const auto& [tid, thread] : threads_) {
    if (thread.events.error() == 0) descriptors.push_back({thread.events.descriptor(), POLLIN, 0});
  }
}

void StackSampler::forget(int descriptor) {
  std::erase_if(threads_, [&](const auto& entry) { return entry.second.events.descriptor() == descriptor; });
}

}  // namespace opscope::observe
