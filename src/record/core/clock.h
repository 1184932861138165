// The cheapest steady clock that the machine has.
#pragma once

#include <cstdint>

#include "capture/tags.h"

#if defined(__x86_64__)
#include <x86intrin.h>
#endif

namespace opscope::record {

using capture::Ticks;

int64_t monotonic_ns();

struct ClockAnchor {
  Ticks ticks = 0;
  int64_t ns = 0;
};

class Clock {
 public:
  // Makes this moment tick 0.
  static void start();
  static int64_t origin_ns() { return origin_ns_; }
  // The same moment on both clocks.
  static ClockAnchor anchor();

  static Ticks now() { return (read_counter() - origin_) >> shift_; }

 private:
  static uint64_t read_counter() {
#if defined(__x86_64__)
    if (use_counter_) return __rdtsc();
#elif defined(__aarch64__)
    uint64_t count = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(count));
    if (use_counter_) return count;
#endif
    return static_cast<uint64_t>(monotonic_ns());
  }

  static inline bool use_counter_ = false;
  // Ticks of 15 to 60 ns are finer than the cost of reading the clock, and keep most intervals in one or two bytes.
  static inline unsigned shift_ = 0;
  static inline uint64_t origin_ = 0;
  static inline int64_t origin_ns_ = 0;
};

}  // namespace opscope::record
