#include "drain/writer.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace opscope::drain {
namespace {

constexpr int64_t kFlushPeriodNs = 125'000'000;

// A host that is briefly out of descriptors costs one chunk, which the reader counts as missing.
bool is_passing(int error) { return error == EMFILE || error == ENFILE || error == EBADF; }

}  // namespace

Writer::Writer(Region& region, std::function<int(capture::Bytes)> append)
    : region_(region), append_(std::move(append)), sink_{{region.claims, region.blocks}, [this](capture::Bytes chunk) {
                                                           if (const int error = error_ == 0 ? append_(chunk) : error_;
                                                               !is_passing(error))
                                                             error_ = error;
                                                         }} {}

void Writer::flush(std::span<const Observed> observed) {
  wakeups_seen_ = region_.wakeups.load();
  region_.writer_seen_ns.store(monotonic_ns());
  look_for_start_signal();
  for (uint32_t index = 0; index < kMaxProcesses; ++index) {
    if (!processes_[index] && region_.states[index].load(std::memory_order_acquire) == SlotState::kInUse)
      take_up(index);
    if (!processes_[index]) continue;
    if (region_.start_signal.text().empty()) processes_[index]->window().take_start_signal(monotonic_ns());
    processes_[index]->process_is_gone() ? retire(index) : processes_[index]->flush(observed);
    // The writer stays, since a process that found none would start its own and fail in the same way.
    if (error_ != 0 && processes_[index]) region_.slots[index].gate.recording.store(false);
  }
}

// Removing the folder also tells the sender that the signal has arrived.
void Writer::look_for_start_signal() {
  const std::string path(region_.start_signal.text());
  if (!path.empty() && rmdir(path.c_str()) == 0) region_.start_signal.publish_text("");
}

void Writer::take_up(uint32_t slot_index) {
  processes_[slot_index] = std::make_unique<ProcessWriter>(region_.slots[slot_index], slot_index, sink_);
  // Of two slots with one pid, the older is that of a program which has since called exec.
  const ProcessSetup mine = processes_[slot_index]->setup();
  if (on_process) on_process(mine);
  for (uint32_t index = 0; index < kMaxProcesses && mine.pid_for_writer != 0; ++index) {
    const ProcessSetup* other = index != slot_index && processes_[index] ? &processes_[index]->setup() : nullptr;
    if (!other || other->pid_for_writer != mine.pid_for_writer) continue;
    return retire(other->clock.origin_ns() < mine.clock.origin_ns() ? index : slot_index);
  }
}

void Writer::retire(uint32_t slot_index) {
  processes_[slot_index]->flush();
  processes_[slot_index].reset();
  sink_.blocks.release_all_of(slot_index);
  std::memset(static_cast<void*>(&region_.slots[slot_index]), 0, sizeof(ProcessSlot));
  region_.states[slot_index].store(SlotState::kFree, std::memory_order_release);
}

void Writer::wait() {
  int64_t due_ns = monotonic_ns() + kFlushPeriodNs;
  for (const auto& process : processes_) {
    if (process) due_ns = std::min(due_ns, process->window().due_ns());
  }
  region_.wait_for_wakeup(wakeups_seen_, due_ns);
}

void Writer::end_windows() {
  for (const auto& process : processes_) {
    if (process) process->window().end_at(monotonic_ns());
  }
}

void Writer::stop() {
  region_.writer_seen_ns.store(0);
  for (uint32_t index = 0; index < kMaxProcesses; ++index) {
    if (!processes_[index]) continue;
    region_.slots[index].gate.recording.store(false);
    wake_waiters(region_.slots[index].flushes_done);
  }
}

bool Writer::has_open_window() const {
  return std::ranges::any_of(processes_, [](const auto& process) { return process && !process->window().is_closed(); });
}

}  // namespace opscope::drain
