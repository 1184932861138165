// Arithmetic on the times of launches on a device.
#include <set>
#include <utility>

#include "property.h"
#include "read/capture/device/overlap.h"
#include "read/capture/device/stamp_times.h"
#include "record/device/timestamp_scale.h"

namespace opscope {
namespace {

using read::Interval;

TEST(Turnaround, IncludesBriefStallsButNotWaitsForTheHost) {
  EXPECT_EQ(read::usual_turnaround_ns({1900, 1900, 2300, 1900, 40'000, -5}), 2000);
  EXPECT_EQ(read::usual_turnaround_ns({6000, 40'000}), 2500);
  EXPECT_EQ(read::usual_turnaround_ns({}), 0);
}

TEST(Overlap, IsSharedEquallyAndLeavesOtherLaunchesAlone) {
  // Three run for 30 together, two for 20, one for 10.
  std::vector<Interval> launches = {{0, 5}, {10, 40}, {10, 60}, {10, 70}, {70, 75}};
  EXPECT_EQ(read::share_overlaps(launches), 50);
  EXPECT_EQ(launches, (std::vector<Interval>{{0, 5}, {10, 20}, {20, 40}, {40, 70}, {70, 75}}));
}

TEST(Overlap, KeepsTheTimeThatTheDeviceWasBusy) {
  expect_for_all([](const std::vector<std::pair<uint8_t, uint8_t>>& steps) {
    std::vector<Interval> launches;
    std::set<int64_t> busy;
    for (const auto& [after, length] : steps) {
      const int64_t start = (launches.empty() ? 0 : launches.back().start_ns) + after % 16;
      launches.push_back({start, start + length % 32});
      for (int64_t moment = start; moment < launches.back().end_ns; ++moment) busy.insert(moment);
    }
    read::share_overlaps(launches);
    int64_t total = 0;
    int64_t previous_end = 0;
    for (const Interval& launch : launches) {
      RC_ASSERT(launch.start_ns >= std::exchange(previous_end, launch.end_ns));
      total += launch.end_ns - launch.start_ns;
    }
    RC_ASSERT(total == static_cast<int64_t>(busy.size()));
  });
}

TEST(TimestampScale, FollowsACounterThroughAnyNumberOfWraps) {
  expect_for_all([](uint64_t first, const std::vector<uint32_t>& silences_ms) {
    const uint32_t bits = *rc::gen::inRange(32U, 65U);
    const uint64_t mask = ~uint64_t{0} >> (64 - bits);
    record::device::TimestampScale scale(bits, 62.5);
    const uint64_t origin_ns = scale.to_ns(first & mask, 0);
    uint64_t elapsed_ms = 0;
    for (const uint32_t silence_ms : silences_ms) {
      elapsed_ms += silence_ms % 100'000'000;
      // The host's idea of the moment is off by up to a second.
      const auto host_ns = static_cast<int64_t>(elapsed_ms * 1'000'000 + silence_ms % 1'000'000'000);
      const uint64_t ns = scale.to_ns((first + elapsed_ms * 16'000) & mask, host_ns) - origin_ns;
      RC_ASSERT(std::abs(static_cast<int64_t>(ns - elapsed_ms * 1'000'000)) <= 2);
    }
  });
}

}  // namespace
}  // namespace opscope
