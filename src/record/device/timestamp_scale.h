// Turns a device's timestamps, which wrap and count in a unit of their own, into nanoseconds that only grow.
#pragma once

#include <cstdint>

namespace opscope::record::device {

class TimestampScale {
 public:
  TimestampScale(uint32_t valid_bits, double ns_per_tick) : unused_bits_(64 - valid_bits), ns_per_tick_(ns_per_tick) {}

  // `host_ns` is roughly when the stamp was taken. It tells how often the counter has wrapped in a long silence.
  uint64_t to_ns(uint64_t timestamp, int64_t host_ns) {
    if (!started_) {
      started_ = true;
      origin_ = timestamp;
      host_ns_ = host_ns;
    }
    const int64_t expected = ticks_ + static_cast<int64_t>(static_cast<double>(host_ns - host_ns_) / ns_per_tick_);
    const uint64_t excess = (timestamp - origin_ - static_cast<uint64_t>(expected)) << unused_bits_;
    ticks_ = expected + (static_cast<int64_t>(excess) >> unused_bits_);
    host_ns_ = host_ns;
    return kFirstNs + static_cast<uint64_t>(static_cast<int64_t>(static_cast<double>(ticks_) * ns_per_tick_));
  }

 private:
  // Leaves room for stamps that are read later but were taken earlier.
  static constexpr uint64_t kFirstNs = 1'000'000'000'000;

  uint32_t unused_bits_;
  double ns_per_tick_;
  bool started_ = false;
  uint64_t origin_ = 0;
  int64_t ticks_ = 0;
  int64_t host_ns_ = 0;
};

}  // namespace opscope::record::device
