// A hash table without the hashing, for items that are numbered in order and have a small number for a key.
#pragma once

#include <cstdint>
#include <vector>

namespace opscope::base {

// A long run looks up millions of ops' groups and sums. Each key here has a chain of its items through two flat arrays,
// so a lookup allocates nothing, and neighbouring keys lie side by side in memory.
class Chains {
 public:
  static constexpr uint32_t kEnd = UINT32_MAX;

  // The latest item with this key for which `matches(item)` holds, or kEnd.
  uint32_t find(size_t key, const auto& matches) const {
    uint32_t item = key < latest_.size() ? latest_[key] : kEnd;
    while (item != kEnd && !matches(item)) item = earlier_[item];
    return item;
  }
  void add(size_t key, uint32_t item) {
    if (key >= latest_.size()) latest_.resize(2 * key + 1, kEnd);
    if (item >= earlier_.size()) earlier_.resize(2 * size_t{item} + 1);
    earlier_[item] = latest_[key];
    latest_[key] = item;
  }

 private:
  std::vector<uint32_t> latest_;
  std::vector<uint32_t> earlier_;
};

}  // namespace opscope::base
