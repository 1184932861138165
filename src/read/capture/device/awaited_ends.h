// What the host's waits tell of when splits ended.
#pragma once

#include <unordered_map>

#include "read/capture/device/device_queues.h"

namespace opscope::read {

// PCIe 5 at its best.
constexpr int64_t kFastLinkBytesPerNs = 60;
// A wait that is longer did block, and copies that are shorter cannot be far from their estimate.
constexpr int64_t kBriefNs = 20'000;

// Null unless the event is a split whose stamps arrived.
const std::vector<int64_t>* stamps_of(const QueueEvent& event, const DeviceRecords& records);

// A split without stamps ended as long before the wait for it did as those with stamps.
class AwaitedEnds {
 public:
  AwaitedEnds(const std::vector<QueueEvent>& events, const DeviceRecords& records, const DeviceClocks& clocks,
              const model::Trace& trace);

  // Nothing if the host did not wait for it, or came too late to see it end.
  std::optional<int64_t> of(uint32_t split_span) const;

 private:
  struct Wait {
    int64_t end_ns = 0;
    uint64_t queue = 0;
    int64_t copied_bytes = 0;  // after the split
  };

  std::map<std::pair<uint64_t, int64_t>, std::vector<int64_t>> lags_ns_;  // by those two
  std::unordered_map<uint32_t, Wait> waits_;
};

}  // namespace opscope::read
