// A hash of machine words, fast enough to run over every tensor of every graph.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace opscope::record {

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

inline uint64_t mix(uint64_t a, uint64_t b) {
  __extension__ using Wide = unsigned __int128;
  const Wide product = static_cast<Wide>(a ^ 0x9E3779B97F4A7C15) * (b ^ 0xD1B54A32D192ED03);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// The pairs of words are mixed independently, so that the multiplications overlap.
inline uint64_t hash_words(const void* memory, size_t words) {
  const auto* bytes = static_cast<const char*>(memory);
  const auto word = [&](size_t i) {
    uint64_t value = 0;
    if (i < words) std::memcpy(&value, bytes + 8 * i, 8);
    return value;
  };
  uint64_t sum = words;
  for (size_t i = 0; i < words; i += 2) sum += mix(word(i) + i * 0xA0761D6478BD642F, word(i + 1));
  return sum;
}

inline uint64_t hash_text(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace opscope::record
