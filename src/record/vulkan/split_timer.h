// Times one Vulkan backend's splits, with timestamps in the command buffers that ggml records.
#pragma once

#include <deque>

#include "record/device/launch_plan.h"
#include "record/device/mode.h"
#include "record/device/node_hook.h"
#include "record/device/stamp_pacer.h"
#include "record/device/timestamp_scale.h"
#include "record/ggml/device_backend.h"
#include "record/ggml/sampler.h"
#include "record/vulkan/end_guess.h"
#include "record/vulkan/queries.h"

namespace opscope::record::vulkan {

// A sampled split has a pair of stamps around each launch. Another has one before its first launch and one after its
// last, unless the host can be expected to see it end.
class SplitTimer final : device::KernelCatalogue {
 public:
  explicit SplitTimer(device::Mode mode) : mode_(mode) {}

  void begin_split(const ggml::DeviceSplit& split);
  void end_split();
  void abandon_split();
  bool is_in_split() const { return lane_ != nullptr; }
  // Call it when the device has finished all that it was given.
  void harvest();
  void saw_wait(int64_t start_ns) { pacer_.saw_wait(start_ns, monotonic_ns()); }

  void before_launch(Device& device, VkCommandBuffer commands);
  void after_launch(const Device& device, VkCommandBuffer commands, device::Launch launch);
  void saw_barrier() { after_barrier_ = true; }
  void before_end(VkCommandBuffer commands);

  VkPipeline bound_pipeline = VK_NULL_HANDLE;

 private:
  struct Pending {
    uint64_t ticket = 0;
    int64_t submitted_ns = 0;
    bool has_launches = false;
    bool whole = true;
    Queries::Series series;
  };

  device::KernelFacts describe(device::GpuFunction function) override;
  void stamp(VkCommandBuffer commands, VkPipelineStageFlagBits stage);
  void stamp_end(VkCommandBuffer commands);

  device::Mode mode_;
  ggml::LatestKind latest_kind_;
  ggml::Sampler sampler_;
  device::StampPacer pacer_;
  EndGuess end_guess_;
  Device* device_ = nullptr;
  std::optional<Queries> queries_;
  std::optional<device::TimestampScale> scale_;
  uint32_t clock_number_ = 0;
  std::deque<Pending> pending_;
  std::vector<uint64_t> timestamps_;
  std::string name_;

  // Of the open split.
  ggml::TensorSplitRun* part_of_ = nullptr;
  Lane* lane_ = nullptr;
  capture::DeviceSplit record_;
  Pending open_;
  device::NodeFollower nodes_;
  device::LaunchPlan plan_;
  VkCommandBuffer unstamped_ = VK_NULL_HANDLE;  // holds launches after the last stamp
  bool after_barrier_ = false;
  bool is_stamped_ = false;
  bool has_launched_ = false;
  bool has_ended_commands_ = false;
};

// While this thread is in a Vulkan split, that backend's timer.
inline constinit thread_local SplitTimer* active_timer = nullptr;

}  // namespace opscope::record::vulkan
