// The names that a stream has defined in its current block.
#pragma once

#include <array>

#include "capture/api_entries.h"

namespace opscope::record::api {

// It lives in zeroed memory. Names are found by address and then compared, since a caller may reuse its buffer.
class NameCache {
 public:
  static constexpr uint32_t kUnknown = 0;

  void forget_all() {
    ++block_;
    defined_ = 0;
  }

  uint32_t find(const char* name) {
    const Entry& entry = entry_for(name);
    return entry.address == name && entry.block == block_ && std::strcmp(entry.text.data(), name) == 0 ? entry.number
                                                                                                       : kUnknown;
  }

  // Its number, after a definition at `at` if it has none yet.
  uint32_t number_of(const char* name, uint8_t*& at) {
    if (!name) return 0;
    if (const uint32_t number = find(name); number != kUnknown) return number;
    const size_t length = strnlen(name, capture::api::kMaxNameBytes);
    at = std::copy_n(name, length, capture::put_varint(put_head(at, capture::api::Kind::kName), length));
    ++defined_;
    if (Entry& entry = entry_for(name); length < entry.text.size()) {
      entry = {name, block_, defined_, {}};
      std::copy_n(name, length, entry.text.data());
    }
    return defined_;
  }

 private:
  struct Entry {
    const char* address;
    uint32_t block;
    uint32_t number;
    std::array<char, 112> text;
  };
  static constexpr unsigned kIndexBits = 8;

  Entry& entry_for(const char* name) {
    return entries_[reinterpret_cast<uintptr_t>(name) * uint64_t{0x9E3779B97F4A7C15} >> (64 - kIndexBits)];
  }

  uint32_t block_;
  uint32_t defined_;
  alignas(64) std::array<Entry, size_t{1} << kIndexBits> entries_;
};

}  // namespace opscope::record::api
