// An evenly spread sample of a series that may be of any length.
#pragma once

#include <cstddef>
#include <vector>

namespace opscope::base {

// It divides the series into groups of neighbours, and keeps one item of each. Groups start as single items, and are
// joined in pairs whenever there are too many.
template <class Item>
class Thinned {
 public:
  // Says whether the later of two items is the better one to keep. Without it the earlier is, which favours no value.
  using Prefers = bool (*)(const Item& later, const Item& earlier);

  Thinned() = default;
  explicit Thinned(Prefers prefers) : prefers_(prefers) {}

  void add(const Item& item) {
    if (count_++ % group_size_ == 0) return items_.push_back(item);
    if (prefers_ && prefers_(item, items_.back())) items_.back() = item;
  }
  void limit_to(size_t most) {
    for (; items_.size() > most; group_size_ *= 2) {
      std::vector<Item> kept;
      for (size_t i = 0; i < items_.size(); i += 2) {
        const bool takes_later = i + 1 < items_.size() && prefers_ && prefers_(items_[i + 1], items_[i]);
        kept.push_back(std::move(items_[takes_later ? i + 1 : i]));
      }
      items_ = std::move(kept);
    }
  }

  const std::vector<Item>& items() const { return items_; }
  // Of the whole series.
  size_t count() const { return count_; }

 private:
  Prefers prefers_ = nullptr;
  std::vector<Item> items_;
  size_t count_ = 0;
  size_t group_size_ = 1;
};

}  // namespace opscope::base
