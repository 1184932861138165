// Tells texts apart without storing them.
#pragma once

#include <cstdint>
#include <string_view>

namespace opscope::base {

// 64-bit FNV-1a, which unlike std::hash is the same in every build. It proves nothing about who made the bytes.
constexpr uint64_t digest_of(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

}  // namespace opscope::base
