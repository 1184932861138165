// Keeps the host from forking while a writer thread holds a lock. Not every allocator frees its locks in the child,
// where the host, which never asked for that thread, would then hang.
#pragma once

#include <atomic>
#include <ctime>

#include "record/core/clock.h"

namespace opscope::record {

class ForkGate {
 public:
  // Around all that the writer does but wait, for time to pass or for the disk.
  static void begin_work() { take_until(INT64_MAX); }
  static void end_work() { taken_.store(false, std::memory_order_release); }

  static void before_fork() { has_taken_ = take_until(monotonic_ns() + kPatienceNs); }
  static void after_fork_in_parent() {
    if (has_taken_) end_work();
  }
  static void after_fork_in_child() { end_work(); }

 private:
  static constexpr int64_t kPatienceNs = 1'000'000'000;

  static bool take_until(int64_t deadline_ns) {
    const timespec pause{0, 50'000};
    while (taken_.exchange(true, std::memory_order_acquire)) {
      if (monotonic_ns() > deadline_ns) return false;
      nanosleep(&pause, nullptr);
    }
    return true;
  }

  static inline std::atomic<bool> taken_ = false;
  static inline constinit thread_local bool has_taken_ = false;
};

}  // namespace opscope::record
