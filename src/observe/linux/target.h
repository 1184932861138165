// A recorded process as the observer sees it, and the records that are on their way to its capture.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>

#include "capture/observer_records.h"
#include "drain/region.h"
#include "launch/observer.h"

namespace opscope::observe {

class Target {
 public:
  Target(const drain::ProcessSlot& slot, const launch::SendObserved& send)
      : gate_(slot.gate), setup_(slot.setup), send_(send), anchor_(setup_.clock.anchor()) {}

  pid_t pid() const { return static_cast<pid_t>(setup_.pid_for_writer); }
  bool has_own_pid_namespace() const { return setup_.pid != setup_.pid_for_writer; }
  // See `drain::Gate`. It is 0 before the first graph.
  uint64_t latest_graph() const { return gate_.latest_graph.load(std::memory_order_relaxed); }
  bool is_computing() const { return gate_.open_scopes.load(std::memory_order_relaxed) > 0; }

  // Call it before each batch of records. They then belong to `segment()`, which repeats any definition that they use.
  void begin_batch();
  uint32_t segment() const { return segment_; }
  // For a recent time on CLOCK_MONOTONIC. That clock is slewed, so over a whole run it drifts against the process's own
  // by far more than an op lasts.
  capture::Ticks ticks_at(int64_t ns) const;

  template <class Record>
  void add(Record record) {
    if (!try_to_add(record)) {
      send();
      try_to_add(record);
    }
  }
  void send();

 private:
  bool try_to_add(auto& record) {
    const uint8_t* end = capture::encode_record(record, batch_.data() + size_, batch_.data() + batch_.size());
    if (end) size_ = static_cast<size_t>(end - batch_.data());
    return end != nullptr;
  }

  const drain::Gate& gate_;
  drain::ProcessSetup setup_;
  const launch::SendObserved& send_;
  drain::ClockAnchor anchor_;
  drain::ClockAnchor earlier_anchor_{0, setup_.clock.origin_ns()};  // a second or two before that
  drain::ClockAnchor next_earlier_anchor_ = earlier_anchor_;
  uint32_t segment_ = 0;
  std::array<uint8_t, launch::kMostObservedBytes> batch_{};
  size_t size_ = 0;
};

// Keeps a `Watcher` for each process whose window is open, by the process's key. `make` is given a new one's slot.
template <class Watcher>
void follow_processes(const drain::Region& region, std::map<uint64_t, std::unique_ptr<Watcher>>& watchers,
                      const auto& make) {
  std::map<uint64_t, std::unique_ptr<Watcher>> current;
  for (uint32_t index = 0; index < drain::kMaxProcesses; ++index) {
    if (region.states[index].load(std::memory_order_acquire) != drain::SlotState::kInUse) continue;
    const drain::ProcessSlot& slot = region.slots[index];
    if (!slot.gate.recording.load() || slot.setup.pid_for_writer == 0) continue;
    std::unique_ptr<Watcher>& known = watchers[slot.setup.key()];
    current[slot.setup.key()] = known ? std::move(known) : make(slot);
  }
  watchers = std::move(current);
}

}  // namespace opscope::observe
