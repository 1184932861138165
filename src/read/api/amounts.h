// Numbers that a program gave, and so may be anything.
#pragma once

#include <algorithm>
#include <cstdint>

namespace opscope::read {

constexpr int64_t kMaxAmount = int64_t{1} << 60;

inline int64_t to_amount(uint64_t value) { return static_cast<int64_t>(std::min<uint64_t>(value, kMaxAmount)); }
inline void add_amount(int64_t& sum, int64_t amount) { sum = std::clamp<int64_t>(sum + amount, 0, kMaxAmount); }

}  // namespace opscope::read
