#include "drain/region.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace opscope::drain {

void Region::wake_writer() {
  wakeups.fetch_add(1);
  wake_waiters(wakeups);
}

bool Region::has_writer() const {
  constexpr int64_t kLongestSilenceNs = 10'000'000'000;
  const int64_t seen_ns = writer_seen_ns.load();
  return seen_ns != 0 && monotonic_ns() - seen_ns < kLongestSilenceNs;
}

void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value, int64_t deadline_ns) {
  const int64_t wait_ns = std::max<int64_t>(deadline_ns - monotonic_ns(), 0);
  const timespec timeout{wait_ns / 1'000'000'000, wait_ns % 1'000'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT, value, &timeout, nullptr, 0);
}

void wake_waiters(std::atomic<uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

}  // namespace opscope::drain
