// Timestamp queries, in pools that are added as needed and used again once they have been read.
#pragma once

#include <vector>

#include "record/vulkan/device.h"

namespace opscope::record::vulkan {

class Queries {
 public:
  // The stamps of one split, in the order in which they were written.
  struct Series {
    std::vector<VkQueryPool> pools;
    uint32_t count = 0;
  };

  explicit Queries(const Device& device) : device_(device) {}
  ~Queries();
  Queries(const Queries&) = delete;
  Queries& operator=(const Queries&) = delete;

  // Returns false, and writes nothing, if no query can be had.
  bool stamp(Series& series, VkCommandBuffer commands, VkPipelineStageFlagBits stage);
  // Never waits. Once all stamps are there, it returns true and leaves the series empty.
  bool take(Series& series, std::vector<uint64_t>& timestamps);

 private:
  static constexpr uint32_t kQueriesInPool = 512;
  // For a program that never waits for its device.
  static constexpr size_t kMaxPools = 1024;

  const Device& device_;
  std::vector<VkQueryPool> free_;
  size_t created_ = 0;
};

}  // namespace opscope::record::vulkan
