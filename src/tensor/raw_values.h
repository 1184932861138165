// Bare f32 or f16 values, as a device holds them.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "tensor/half.h"

namespace opscope::tensor {

inline std::string to_raw(std::span<const float> values, bool as_half) {
  if (!as_half) return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
  std::string bytes;
  for (const float value : values) {
    const uint16_t bits = float_to_half(value);
    bytes.append(reinterpret_cast<const char*>(&bits), sizeof bits);
  }
  return bytes;
}

inline std::vector<float> from_raw(std::string_view bytes, bool is_half) {
  const size_t width = is_half ? 2 : 4;
  std::vector<float> values(bytes.size() / width);
  for (size_t i = 0; i < values.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * width], width);
    values[i] = is_half ? half_to_float(static_cast<uint16_t>(bits)) : std::bit_cast<float>(bits);
  }
  return values;
}

// The norm of the difference over that of `expected`. Infinite if they differ in a value that is not finite.
inline double relative_error(std::span<const float> expected, std::span<const float> actual) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double wanted = expected[i];
    if (std::isfinite(wanted) && std::isfinite(actual[i])) {
      errors += (actual[i] - wanted) * (actual[i] - wanted);
      squares += wanted * wanted;
    } else if (wanted != actual[i] && !(std::isnan(wanted) && std::isnan(actual[i]))) {
      return INFINITY;
    }
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace opscope::tensor
