#include "observe/linux/target.h"

#include <utility>

namespace opscope::observe {

void Target::begin_batch() {
  constexpr int64_t kShortestBaseNs = 1'000'000'000;
  anchor_ = setup_.clock.anchor();
  if (anchor_.ns - next_earlier_anchor_.ns > kShortestBaseNs)
    earlier_anchor_ = std::exchange(next_earlier_anchor_, anchor_);
  const uint32_t segment = gate_.segment.load(std::memory_order_relaxed);
  if (segment != segment_) send();
  segment_ = segment;
}

capture::Ticks Target::ticks_at(int64_t ns) const {
  const double ticks_per_ns = static_cast<double>(anchor_.ticks - earlier_anchor_.ticks) /
                              static_cast<double>(std::max<int64_t>(anchor_.ns - earlier_anchor_.ns, 1));
  const auto ticks_ago = static_cast<int64_t>(static_cast<double>(anchor_.ns - ns) * ticks_per_ns);
  return static_cast<capture::Ticks>(std::max<int64_t>(static_cast<int64_t>(anchor_.ticks) - ticks_ago, 0));
}

void Target::send() {
  if (size_ > 0) send_(setup_.key(), segment_, {batch_.data(), std::exchange(size_, 0)});
}

}  // namespace opscope::observe
