// For how long at least one of many intervals was open.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace opscope::base {

// Intervals come in batches. Within a batch they may have any order, and they may overlap those of the batch before.
class Coverage {
 public:
  void add(int64_t start, int64_t end) {
    if (end > start) open_.emplace_back(start, end);
  }
  // Settles the intervals that no later batch can reach, so that memory does not grow.
  void end_batch() {
    if (open_.size() == carried_) return;
    const int64_t batch_start = std::min_element(open_.begin() + static_cast<ptrdiff_t>(carried_), open_.end())->first;
    std::ranges::sort(open_);
    std::vector<std::pair<int64_t, int64_t>> joined;
    for (const auto& [start, end] : open_) {
      if (joined.empty() || start > joined.back().second) joined.emplace_back(start, end);
      joined.back().second = std::max(joined.back().second, end);
    }
    std::erase_if(joined, [&](const auto& interval) {
      if (interval.second < batch_start) settled_ += interval.second - interval.first;
      return interval.second < batch_start;
    });
    open_ = std::move(joined);
    carried_ = open_.size();
  }
  // After `end_batch`.
  int64_t length() const {
    int64_t total = settled_;
    for (const auto& [start, end] : open_) total += end - start;
    return total;
  }

 private:
  std::vector<std::pair<int64_t, int64_t>> open_;
  size_t carried_ = 0;  // how many of them are from earlier batches
  int64_t settled_ = 0;
};

}  // namespace opscope::base
