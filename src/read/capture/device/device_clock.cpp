#include "read/capture/device/device_clock.h"

#include <algorithm>
#include <numeric>

namespace opscope::read {
namespace {

// Crystals drift by tens of microseconds a second, so by about one in a window.
constexpr int64_t kWindowNs = 50'000'000;
// Bounds that are further apart than this came from a busy device or thread.
constexpr int64_t kWidestNs = 150'000;
// So many that one of them was not disturbed.
constexpr int kEnoughPromptUppers = 3;

}  // namespace

void DeviceClock::saw_submitted(int64_t device_ns, int64_t host_ns) {
  auto& lower = windows_[device_ns / kWindowNs].lower;
  if (!lower || host_ns - device_ns > lower->offset_ns) lower = Bound{device_ns, host_ns - device_ns};
}

void DeviceClock::saw_finished(int64_t device_ns, int64_t host_ns, bool promptly) {
  Window& window = windows_[device_ns / kWindowNs];
  if (!window.upper || host_ns - device_ns < window.upper->offset_ns)
    window.upper = Bound{device_ns, host_ns - device_ns};
  window.prompt_uppers += promptly ? 1 : 0;
}

void DeviceClock::solve() {
  const auto is_tight = [](const Window& window) {
    return window.lower && window.upper && window.upper->offset_ns - window.lower->offset_ns <= kWidestNs;
  };
  std::vector<Bound> lowers;
  std::vector<Bound> uppers;
  bool has_prompt_upper = false;
  int64_t margin_ns = kWidestNs;
  for (const auto& [index, window] : windows_) {
    if (window.lower) lowers.push_back(*window.lower);
    if (window.upper) uppers.push_back(*window.upper);
    has_prompt_upper = has_prompt_upper || window.prompt_uppers > 0;
    if (is_tight(window)) margin_ns = std::min(margin_ns, (window.upper->offset_ns - window.lower->offset_ns) / 2);
  }
  margin_ns = margin_ns == kWidestNs ? 0 : std::max<int64_t>(margin_ns, 0);
  // Most windows have no stamped start. The ends follow the drift, at the distance that the best window shows.
  for (const auto& [index, window] : windows_) {
    if (window.prompt_uppers >= kEnoughPromptUppers) {
      const int64_t offset_ns = window.upper->offset_ns - margin_ns;
      points_.push_back(
          {window.upper->device_ns, window.lower ? std::max(offset_ns, window.lower->offset_ns) : offset_ns});
    } else if (is_tight(window)) {
      points_.push_back({window.lower->device_ns, std::midpoint(window.lower->offset_ns, window.upper->offset_ns)});
    }
  }
  // Without those, the best single bound must do, and drift goes unseen.
  if (points_.empty() && !lowers.empty() && !has_prompt_upper) {
    points_ = {std::ranges::max(lowers, {}, &Bound::offset_ns)};
  } else if (points_.empty() && !uppers.empty()) {
    points_ = {std::ranges::min(uppers, {}, &Bound::offset_ns)};
  }
  // Between points, nothing may run before it was submitted either.
  std::erase_if(lowers, [&](const Bound& lower) { return offset_ns(lower.device_ns) >= lower.offset_ns; });
  points_.insert(points_.end(), lowers.begin(), lowers.end());
  std::ranges::sort(points_, {}, &Bound::device_ns);
}

int64_t DeviceClock::offset_ns(int64_t device_ns) const {
  if (points_.empty()) return 0;
  const auto after = std::ranges::upper_bound(points_, device_ns, {}, &Bound::device_ns);
  if (after == points_.begin()) return after->offset_ns;
  const Bound& before = *std::prev(after);
  if (after == points_.end()) return before.offset_ns;
  const double fraction =
      static_cast<double>(device_ns - before.device_ns) / static_cast<double>(after->device_ns - before.device_ns);
  return before.offset_ns + static_cast<int64_t>(fraction * static_cast<double>(after->offset_ns - before.offset_ns));
}

}  // namespace opscope::read
