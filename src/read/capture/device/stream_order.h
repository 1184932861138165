// The order among the streams that a split has forked into, as capture::PlanLaunch describes it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace opscope::read {

// Takes a split's ops or kernels in the order of their launch.
class StreamOrder {
 public:
  static constexpr uint32_t kMostStreams = 8;

  explicit StreamOrder(int64_t start_ns) { ends_ns_.fill(start_ns); }

  // When the work before it was done. Work on another stream that outlasted it, it cannot have waited for.
  int64_t ready_ns(uint32_t stream, int64_t own_end_ns) const {
    int64_t ready_ns = ends_ns_[stream];
    for (uint32_t other = 0; other < (stream == 0 ? streams_ : 1); ++other) {
      if (ends_ns_[other] <= own_end_ns) ready_ns = std::max(ready_ns, ends_ns_[other]);
    }
    return ready_ns;
  }
  void ended(uint32_t stream, int64_t ns) {
    ends_ns_[stream] = std::max(ends_ns_[stream], ns);
    streams_ = std::max(streams_, stream + 1);
  }

 private:
  std::array<int64_t, kMostStreams> ends_ns_{};
  uint32_t streams_ = 1;
};

}  // namespace opscope::read
