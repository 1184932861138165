// The clock and the futexes that a region needs.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

#include "drain/region.h"

namespace opscope::drain {

int64_t monotonic_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void Region::wake_writer() {
  wakeups.fetch_add(1);
  wake_waiters(wakeups);
}

void Region::wait_for_wakeup(uint32_t seen, int64_t deadline_ns) { wait_while_equal(wakeups, seen, deadline_ns); }

void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value, int64_t deadline_ns) {
  const int64_t wait_ns = std::max<int64_t>(deadline_ns - monotonic_ns(), 0);
  const timespec timeout{wait_ns / 1'000'000'000, wait_ns % 1'000'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout, nullptr, 0);
}

void wake_waiters(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

}  // namespace opscope::drain
