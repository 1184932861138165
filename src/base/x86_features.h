// The vector instructions that an x86-64 processor has, and whose registers the system saves.
//
// __builtin_cpu_supports would tell the same, but the runtime of the build for Windows finds none on AMD's processors.
#pragma once

#if defined(__x86_64__)

#include <cpuid.h>

#include <array>
#include <cstddef>

namespace opscope::base {

// `word` counts EAX, EBX, ECX and EDX from 0.
inline bool has_cpuid_bit(unsigned leaf, unsigned subleaf, size_t word, unsigned bit) {
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(leaf, subleaf, words.data(), &words[1], &words[2], &words[3]) && (words[word] >> bit & 1);
}

struct X86Features {
  bool avx = false;
  bool fma = false;
  bool avx2 = false;
  bool avx512f = false;
  bool avx512bw = false;
  bool avx512vnni = false;
};

// It takes some microseconds in a virtual machine.
inline X86Features find_x86_features() {
  constexpr unsigned kAvxState = 0x6;
  constexpr unsigned kAvx512State = 0xE6;
  unsigned saved_state = 0;
  if (has_cpuid_bit(1, 0, 2, 27)) asm volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const bool avx = (saved_state & kAvxState) == kAvxState && has_cpuid_bit(1, 0, 2, 28);
  const bool avx512 = (saved_state & kAvx512State) == kAvx512State && has_cpuid_bit(7, 0, 1, 16);
  return {avx,    avx && has_cpuid_bit(1, 0, 2, 12),    avx && has_cpuid_bit(7, 0, 1, 5),
          avx512, avx512 && has_cpuid_bit(7, 0, 1, 30), avx512 && has_cpuid_bit(7, 0, 2, 11)};
}

}  // namespace opscope::base

#endif
