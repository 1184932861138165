// The cheapest steady clock that the machine has.
#pragma once

#include <cstdint>

#include "capture/tags.h"

#if defined(__x86_64__)
#include <x86intrin.h>
#endif

namespace opscope::drain {

using capture::Ticks;

int64_t monotonic_ns();

struct ClockAnchor {
  Ticks ticks = 0;
  int64_t ns = 0;
};

// All processes of a machine share its counter, so a copy of a process's clock tells that process's time anywhere.
class TickClock {
 public:
  // Makes this moment tick 0.
  void start();
  int64_t origin_ns() const { return origin_ns_; }
  // The same moment on both clocks.
  ClockAnchor anchor() const;

  Ticks now() const { return (read_counter() - origin_) >> shift_; }

 private:
  uint64_t read_counter() const {
#if defined(__x86_64__)
    if (use_counter_) return __rdtsc();
#elif defined(__aarch64__)
    uint64_t count = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(count));
    if (use_counter_) return count;
#endif
    return static_cast<uint64_t>(monotonic_ns());
  }

  bool use_counter_ = false;
  // Ticks of 15 to 60 ns are finer than the cost of reading the clock, and keep most intervals in one or two bytes.
  unsigned shift_ = 0;
  uint64_t origin_ = 0;
  int64_t origin_ns_ = 0;
};

}  // namespace opscope::drain
