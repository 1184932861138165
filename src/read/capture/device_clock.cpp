#include "read/capture/device_clock.h"

#include <algorithm>

namespace opscope::read {
namespace {

// Crystals drift by tens of microseconds a second, so by about one in a window.
constexpr int64_t kWindowNs = 50'000'000;
// What a launch or a wake-up takes at best. A bound that is looser than this came from a busy device or thread.
constexpr int64_t kLatencyNs = 4'000;
constexpr int64_t kWidestNs = 100'000;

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
  // Windows that are bounded tightly on both sides are the only ones to trust, if there are any.
  for (const auto& [index, window] : windows_) {
    if (!window.lower || !window.upper) continue;
    const int64_t width_ns = window.upper->offset_ns - window.lower->offset_ns;
    if (width_ns > kWidestNs) continue;
    // The upper bound may hold a copy that followed the work, so it only stands in where the lower one is loose.
    const int64_t offset_ns =
        std::max(window.lower->offset_ns + std::min(width_ns / 2, kLatencyNs), window.upper->offset_ns - kWidestNs / 2);
    points_.push_back({window.lower->device_ns, offset_ns});
  }
  if (!points_.empty()) return;
  for (const auto& [index, window] : windows_) {
    if (window.lower) points_.push_back(*window.lower);
  }
  // Of lower bounds alone the highest is the best, for a run too short or too busy to show drift.
  if (!points_.empty()) points_ = {std::ranges::max(points_, {}, &Bound::offset_ns)};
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
