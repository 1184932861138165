#include "read/capture/device_clock.h"

#include <algorithm>

namespace opscope::read {
namespace {

// Crystals drift by tens of microseconds a second, so by about one in a window.
constexpr int64_t kWindowNs = 50'000'000;
// Bounds that are further apart than this came from a busy device or thread.
constexpr int64_t kWidestNs = 150'000;

}  // namespace

void DeviceClock::saw_submitted(int64_t device_ns, int64_t host_ns) {
  auto& lower = windows_[device_ns / kWindowNs].lower;
  if (!lower || host_ns - device_ns > lower->offset_ns) lower = Bound{device_ns, host_ns - device_ns};
}

void DeviceClock::saw_finished(int64_t device_ns, int64_t host_ns) {
  auto& upper = windows_[device_ns / kWindowNs].upper;
  if (!upper || host_ns - device_ns < upper->offset_ns) upper = Bound{device_ns, host_ns - device_ns};
}

void DeviceClock::solve() {
  std::vector<Bound> lowers;
  std::vector<Bound> uppers;
  for (const auto& [index, window] : windows_) {
    if (window.lower) lowers.push_back(*window.lower);
    if (window.upper) uppers.push_back(*window.upper);
    if (!window.lower || !window.upper) continue;
    const int64_t width_ns = window.upper->offset_ns - window.lower->offset_ns;
    if (width_ns <= kWidestNs) points_.push_back({window.lower->device_ns, window.lower->offset_ns + width_ns / 2});
  }
  // With no window bounded tightly on both sides, the best single bound must do, and drift goes unseen.
  if (points_.empty() && !lowers.empty()) points_ = {std::ranges::max(lowers, {}, &Bound::offset_ns)};
  if (points_.empty() && !uppers.empty()) points_ = {std::ranges::min(uppers, {}, &Bound::offset_ns)};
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
