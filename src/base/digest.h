// Tells texts apart without storing them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace opscope::base {

// 64-bit FNV-1a, which unlike std::hash is the same in every build. It proves nothing about who made the bytes.
constexpr uint64_t digest_of(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

// The same for whole numbers, several times as fast. The factor is 2^64 over the golden ratio.
constexpr uint64_t mixed(uint64_t hash, uint64_t value) {
  const uint64_t product = (hash ^ value) * 0x9E3779B97F4A7C15;
  return product ^ product >> 32;
}

// Builds a key from plain values, which must have no padding.
template <class... Values>
void append_bytes(std::string& key, const Values&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

}  // namespace opscope::base
