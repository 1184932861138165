// What the layer knows of a logical device.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "record/vulkan/marker_switch.h"

namespace opscope::record::vulkan {

// The loader begins every dispatchable object with a pointer that it shares with its device or instance.
inline const void* key_of(const void* object) { return *static_cast<const void* const*>(object); }

// Entries by key, read without a lock. An entry is replaced only once its object has been destroyed.
template <class Entry>
class DispatchTable {
 public:
  Entry* find(const void* object) const {
    const void* key = key_of(object);
    for (Node* node = first_.load(std::memory_order_acquire); node; node = node->next) {
      if (node->key.load(std::memory_order_acquire) == key) return &node->entry;
    }
    return nullptr;
  }
  Entry* add(const void* object) {
    if (Entry* known = find(object)) return known;
    auto* node = new (std::nothrow) Node{key_of(object), first_.load(), {}};
    while (node && !first_.compare_exchange_weak(node->next, node)) {
    }
    return node ? &node->entry : nullptr;
  }

 private:
  struct Node {
    std::atomic<const void*> key;
    Node* next;
    Entry entry;
  };
  std::atomic<Node*> first_ = nullptr;
};

// The next layer's functions.
struct DeviceFunctions {
  PFN_vkGetDeviceProcAddr get_address;
  PFN_vkCreateQueryPool create_query_pool;
  PFN_vkDestroyQueryPool destroy_query_pool;
  PFN_vkResetQueryPool reset_query_pool;
  PFN_vkGetQueryPoolResults get_query_results;
  PFN_vkCmdWriteTimestamp write_timestamp;
  PFN_vkCmdPipelineBarrier barrier;
  PFN_vkCmdBindPipeline bind_pipeline;
  PFN_vkCmdDispatch dispatch;
  PFN_vkCmdCopyBuffer copy_buffer;
  PFN_vkCmdFillBuffer fill_buffer;
  PFN_vkEndCommandBuffer end_commands;
  PFN_vkQueueSubmit submit;
  PFN_vkWaitForFences wait_for_fences;
  PFN_vkCreateComputePipelines create_pipelines;
  PFN_vkSetDebugUtilsObjectNameEXT set_name;
};

struct Device {
  VkDevice handle = VK_NULL_HANDLE;
  MarkerSwitch* markers = nullptr;  // the instance's
  DeviceFunctions next{};
  // Queries must be reset from the host: a reset in a command buffer would act as a barrier.
  bool can_stamp = false;
  bool every_queue_stamps = false;  // also those that only copy
  uint32_t valid_bits = 0;
  double ns_per_tick = 0;

  std::mutex names_mutex;
  std::unordered_map<VkPipeline, std::string> pipeline_names;
};

inline constinit DispatchTable<Device> devices;
inline std::atomic<bool> has_device = false;

// The layer's stand-in for this function of a device, or null.
PFN_vkVoidFunction find_command(std::string_view name);
// Whether the user asked ggml for debug markers, rather than the recorder for the sake of the pipelines' names.
bool markers_are_wanted();

}  // namespace opscope::record::vulkan
