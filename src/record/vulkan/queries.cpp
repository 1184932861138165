#include "record/vulkan/queries.h"

#include <algorithm>

namespace opscope::record::vulkan {

// A pool that was never read may still be in use, and is left to the device.
Queries::~Queries() {
  for (VkQueryPool pool : free_) device_.next.destroy_query_pool(device_.handle, pool, nullptr);
}

bool Queries::stamp(Series& series, VkCommandBuffer commands, VkPipelineStageFlagBits stage) {
  if (series.count == series.pools.size() * kQueriesInPool) {
    VkQueryPool pool = VK_NULL_HANDLE;
    if (free_.empty()) {
      const VkQueryPoolCreateInfo info{
          VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, nullptr, 0, VK_QUERY_TYPE_TIMESTAMP, kQueriesInPool, 0};
      if (created_ == kMaxPools || device_.next.create_query_pool(device_.handle, &info, nullptr, &pool) != VK_SUCCESS)
        return false;
      ++created_;
      device_.next.reset_query_pool(device_.handle, pool, 0, kQueriesInPool);
    } else {
      pool = free_.back();
      free_.pop_back();
    }
    series.pools.push_back(pool);
  }
  device_.next.write_timestamp(commands, stage, series.pools.back(), series.count++ % kQueriesInPool);
  return true;
}

bool Queries::take(Series& series, std::vector<uint64_t>& timestamps) {
  const auto used_in = [&](size_t pool) {
    return std::min(series.count - static_cast<uint32_t>(pool) * kQueriesInPool, kQueriesInPool);
  };
  timestamps.resize(series.count);
  for (size_t i = series.pools.size(); i-- > 0;) {
    if (device_.next.get_query_results(device_.handle, series.pools[i], 0, used_in(i), used_in(i) * sizeof(uint64_t),
                                       &timestamps[i * kQueriesInPool], sizeof(uint64_t),
                                       VK_QUERY_RESULT_64_BIT) != VK_SUCCESS) {
      return false;
    }
  }
  for (size_t i = 0; i < series.pools.size(); ++i) {
    device_.next.reset_query_pool(device_.handle, series.pools[i], 0, used_in(i));
    free_.push_back(series.pools[i]);
  }
  series = {};
  return true;
}

}  // namespace opscope::record::vulkan
