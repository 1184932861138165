// IEEE 754's 16-bit numbers, without relying on the compiler or the processor to have them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace opscope::tensor {

constexpr float kLargestHalf = 65504;

// To the nearest, ties to even. It has no branch, so that loops over it vectorise.
__attribute__((always_inline)) inline float round_to_half(float value) {
  auto power = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0x7F800000);
  power = power > 0x1p-14F ? power : 0x1p-14F;
  power = power < 0x1p15F ? power : 0x1p15F;
  // Beside this, a float has just the precision that a half has at this size.
  const float large = power * 0x1.8p13F;
  // Scaled so that the largest half lies just under the largest float.
  return ((value + large) - large) * 0x1p112F * 0x1p-112F;
}

inline uint16_t float_to_half(float value) {
  const float size = std::abs(round_to_half(value));
  const uint32_t bits = std::isnan(size)   ? 0x7E00
                        : std::isinf(size) ? 0x7C00
                        : size < 0x1p-14F  ? static_cast<uint32_t>(size * 0x1p24F)
                                           : (std::bit_cast<uint32_t>(size) >> 13) - (112 << 10);
  return static_cast<uint16_t>(bits | (std::signbit(value) ? 0x8000 : 0));
}

inline float half_to_float(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1F;
  const int fraction = bits & 0x3FF;
  const float size = exponent == 0x1F ? (fraction ? NAN : INFINITY)
                     : exponent == 0  ? std::ldexp(static_cast<float>(fraction), -24)
                                      : std::ldexp(static_cast<float>(fraction | 0x400), exponent - 25);
  return bits & 0x8000 ? -size : size;
}

}  // namespace opscope::tensor
