#include "drain/tick_clock.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace opscope::drain {

void TickClock::start() {
  shift_ = 5;
#if defined(__x86_64__)
  constexpr unsigned kPowerLeaf = 0x80000007;
  constexpr unsigned kInvariantTsc = 1U << 8;
  unsigned unused = 0;
  unsigned features = 0;
  use_counter_ = __get_cpuid(kPowerLeaf, &unused, &unused, &unused, &features) && (features & kInvariantTsc);
  if (use_counter_) shift_ = 6;
#elif defined(__aarch64__)
  uint64_t frequency_hz = 0;
  asm volatile("mrs %0, cntfrq_el0" : "=r"(frequency_hz));
  use_counter_ = frequency_hz >= 10'000'000;
  if (use_counter_) {
    for (shift_ = 0; (frequency_hz >> shift_) > 64'000'000;) ++shift_;
  }
#endif
  origin_ = read_counter();
  const ClockAnchor first = anchor();
  origin_ += first.ticks << shift_;
  origin_ns_ = first.ns;
}

ClockAnchor TickClock::anchor() const {
  // Keep the tightest of a few tries: the thread may be preempted between the two clocks.
  ClockAnchor best;
  int64_t best_width_ns = INT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const int64_t before_ns = monotonic_ns();
    const Ticks ticks = now();
    const int64_t width_ns = monotonic_ns() - before_ns;
    if (width_ns < best_width_ns) {
      best_width_ns = width_ns;
      best = {ticks, before_ns + width_ns / 2};
    }
  }
  return best;
}

}  // namespace opscope::drain
