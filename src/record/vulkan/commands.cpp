// The device functions that the layer stands in for. Outside ggml's splits they only pass the call on.
#include "record/ggml/scopes.h"
#include "record/vulkan/split_timer.h"

namespace opscope::record::vulkan {
namespace {

using capture::TaskKind;

template <class Call>
VkResult as_task(TaskKind kind, bool wanted, Call call) {
  if (!wanted) return call();
  const Ticks start = Clock::now();
  const VkResult result = call();
  ggml::log_task(kind, start);
  return result;
}

template <class Call>
void watch_launch(Device& device, VkCommandBuffer commands, const device::Launch& launch, Call call) {
  SplitTimer* timer = !launch.name || device.every_queue_stamps ? active_timer : nullptr;
  if (timer) timer->before_launch(device, commands);
  call();
  if (timer) timer->after_launch(device, commands, launch);
}

void bind_pipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  if (active_timer) active_timer->bound_pipeline = pipeline;
  devices.find(commands)->next.bind_pipeline(commands, point, pipeline);
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  Device& device = *devices.find(commands);
  watch_launch(device, commands, {active_timer ? active_timer->bound_pipeline : nullptr, nullptr, {x, y, z}},
               [&] { device.next.dispatch(commands, x, y, z); });
}

void copy_buffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy* regions) {
  Device& device = *devices.find(commands);
  watch_launch(device, commands, {nullptr, "vkCmdCopyBuffer"},
               [&] { device.next.copy_buffer(commands, from, to, count, regions); });
}

void fill_buffer(VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize bytes, uint32_t value) {
  Device& device = *devices.find(commands);
  watch_launch(device, commands, {nullptr, "vkCmdFillBuffer"},
               [&] { device.next.fill_buffer(commands, buffer, offset, bytes, value); });
}

void barrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after, VkDependencyFlags flags,
             uint32_t memory_count, const VkMemoryBarrier* memory, uint32_t buffer_count,
             const VkBufferMemoryBarrier* buffers, uint32_t image_count, const VkImageMemoryBarrier* images) {
  if (active_timer) active_timer->saw_barrier();
  devices.find(commands)->next.barrier(commands, before, after, flags, memory_count, memory, buffer_count, buffers,
                                       image_count, images);
}

VkResult end_commands(VkCommandBuffer commands) {
  if (active_timer) active_timer->before_end(commands);
  return devices.find(commands)->next.end_commands(commands);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* batches, VkFence fence) {
  return as_task(TaskKind::kQueueSubmit, active_timer,
                 [&] { return devices.find(queue)->next.submit(queue, count, batches, fence); });
}

// Waits outside a split are ggml's own, and recorded as such.
VkResult wait_for_fences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout_ns) {
  return as_task(TaskKind::kDeviceWait, active_timer,
                 [&] { return devices.find(device)->next.wait_for_fences(device, count, fences, all, timeout_ns); });
}

VkResult create_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                          const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                          VkPipeline* out) {
  const Device& owner = *devices.find(device);
  const VkResult result = as_task(TaskKind::kProgramBuild, current_lane(), [&] {
    return owner.next.create_pipelines(device, cache, count, infos, allocator, out);
  });
  if (result == VK_SUCCESS && owner.markers && !markers_are_wanted()) owner.markers->saw_new_pipeline();
  return result;
}

VkResult set_name(VkDevice handle, const VkDebugUtilsObjectNameInfoEXT* info) {
  Device& device = *devices.find(handle);
  if (info->objectType == VK_OBJECT_TYPE_PIPELINE && info->pObjectName) {
    const std::lock_guard lock(device.names_mutex);
    device.pipeline_names[reinterpret_cast<VkPipeline>(info->objectHandle)] = info->pObjectName;
  }
  if (info->objectType == VK_OBJECT_TYPE_PIPELINE && device.markers) device.markers->saw_name();
  return device.next.set_name(handle, info);
}

void drop_label() {}

}  // namespace

PFN_vkVoidFunction find_command(std::string_view name) {
  const auto entry = [](std::string_view its_name, auto* function) {
    return std::pair(its_name, reinterpret_cast<PFN_vkVoidFunction>(function));
  };
  for (const auto& [its_name, function] :
       {entry("vkCmdBindPipeline", bind_pipeline), entry("vkCmdDispatch", dispatch),
        entry("vkCmdCopyBuffer", copy_buffer), entry("vkCmdFillBuffer", fill_buffer),
        entry("vkCmdPipelineBarrier", barrier), entry("vkEndCommandBuffer", end_commands),
        entry("vkQueueSubmit", submit), entry("vkWaitForFences", wait_for_fences),
        entry("vkCreateComputePipelines", create_pipelines), entry("vkSetDebugUtilsObjectNameEXT", set_name)}) {
    if (name == its_name) return function;
  }
  return name.ends_with("DebugUtilsLabelEXT") && !markers_are_wanted() ? drop_label : nullptr;
}

}  // namespace opscope::record::vulkan
