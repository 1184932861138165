#include "record/vulkan/creation.h"

#include <algorithm>
#include <vector>

namespace opscope::record::vulkan {
namespace {

struct Instance {
  VkInstance handle = VK_NULL_HANDLE;
  PFN_vkGetInstanceProcAddr get_address = nullptr;

  template <class Function>
  Function next(const char* name) const {
    return reinterpret_cast<Function>(get_address(handle, name));
  }
};
constinit DispatchTable<Instance> instances;
constinit DispatchTable<MarkerSwitch> marker_switches;

bool resets_queries_on_host(const VkDeviceCreateInfo& info) {
  const auto enabled = [](const auto& features) { return features.hostQueryReset == VK_TRUE; };
  return find_in_chain<VkPhysicalDeviceVulkan12Features>(
             info.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, enabled) ||
         find_in_chain<VkPhysicalDeviceHostQueryResetFeatures>(
             info.pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_HOST_QUERY_RESET_FEATURES, enabled);
}

void describe_timestamps(Device& device, const Instance& instance, VkPhysicalDevice physical,
                         const VkDeviceCreateInfo& info) {
  VkPhysicalDeviceProperties properties{};
  instance.next<PFN_vkGetPhysicalDeviceProperties>("vkGetPhysicalDeviceProperties")(physical, &properties);
  const auto list_families =
      instance.next<PFN_vkGetPhysicalDeviceQueueFamilyProperties>("vkGetPhysicalDeviceQueueFamilyProperties");
  uint32_t count = 0;
  list_families(physical, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  list_families(physical, &count, families.data());

  device.ns_per_tick = properties.limits.timestampPeriod;
  device.valid_bits = 64;
  device.every_queue_stamps = true;
  device.can_stamp = device.ns_per_tick > 0 && device.next.reset_query_pool && resets_queries_on_host(info);
  for (uint32_t i = 0; i < info.queueCreateInfoCount; ++i) {
    const VkQueueFamilyProperties& family = families[std::min(info.pQueueCreateInfos[i].queueFamilyIndex, count - 1)];
    if (family.timestampValidBits > 0) {
      device.valid_bits = std::min(device.valid_bits, family.timestampValidBits);
    } else {
      (family.queueFlags & VK_QUEUE_COMPUTE_BIT ? device.can_stamp : device.every_queue_stamps) = false;
    }
  }
}

DeviceFunctions load_functions(VkDevice device, PFN_vkGetDeviceProcAddr get_address) {
  DeviceFunctions next{};
  next.get_address = get_address;
  const auto load = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(get_address(device, name));
  };
  load(next.create_query_pool, "vkCreateQueryPool");
  load(next.destroy_query_pool, "vkDestroyQueryPool");
  load(next.reset_query_pool, "vkResetQueryPool");
  load(next.get_query_results, "vkGetQueryPoolResults");
  load(next.write_timestamp, "vkCmdWriteTimestamp");
  load(next.barrier, "vkCmdPipelineBarrier");
  load(next.bind_pipeline, "vkCmdBindPipeline");
  load(next.dispatch, "vkCmdDispatch");
  load(next.copy_buffer, "vkCmdCopyBuffer");
  load(next.fill_buffer, "vkCmdFillBuffer");
  load(next.end_commands, "vkEndCommandBuffer");
  load(next.submit, "vkQueueSubmit");
  load(next.wait_for_fences, "vkWaitForFences");
  load(next.create_pipelines, "vkCreateComputePipelines");
  load(next.set_name, "vkSetDebugUtilsObjectNameEXT");
  return next;
}

// A function that the layers below lack must stay absent.
PFN_vkVoidFunction in_place_of(PFN_vkVoidFunction below, const char* name) {
  const PFN_vkVoidFunction ours = below ? find_command(name) : nullptr;
  return ours ? ours : below;
}

}  // namespace

VkResult create_instance_with(PFN_vkGetInstanceProcAddr below, const VkInstanceCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkInstance* out) {
  const Instance unborn{VK_NULL_HANDLE, below};
  const VkResult result = unborn.next<PFN_vkCreateInstance>("vkCreateInstance")(info, allocator, out);
  if (result != VK_SUCCESS) return result;
  Instance* instance = instances.add(*out);
  if (instance) *instance = {*out, below};
  if (MarkerSwitch* markers = marker_switches.add(*out)) markers->saw_new_instance(*out);
  return instance ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

VkResult create_device_with(PFN_vkGetInstanceProcAddr in_instance, PFN_vkGetDeviceProcAddr get_address,
                            VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                            const VkAllocationCallbacks* allocator, VkDevice* out) {
  const Instance* instance = instances.find(physical);
  if (!instance) return VK_ERROR_INITIALIZATION_FAILED;
  const Instance below{instance->handle, in_instance};
  const VkResult result = below.next<PFN_vkCreateDevice>("vkCreateDevice")(physical, info, allocator, out);
  if (result != VK_SUCCESS) return result;
  Device* device = devices.add(*out);
  if (!device) return VK_ERROR_OUT_OF_HOST_MEMORY;
  device->handle = *out;
  device->markers = marker_switches.find(physical);
  device->next = load_functions(*out, get_address);
  has_device.store(true);
  describe_timestamps(*device, *instance, physical, *info);
  return VK_SUCCESS;
}

VkInstance instance_of(VkPhysicalDevice physical) {
  const Instance* instance = instances.find(physical);
  return instance ? instance->handle : VK_NULL_HANDLE;
}

PFN_vkVoidFunction get_address_in_instance(VkInstance handle, const char* name) {
  const Instance* instance = handle ? instances.find(handle) : nullptr;
  return instance ? in_place_of(instance->get_address(handle, name), name) : nullptr;
}

PFN_vkVoidFunction get_device_address(VkDevice handle, const char* name) {
  if (std::string_view(name) == "vkGetDeviceProcAddr") return erase_type(get_device_address);
  const Device* device = handle ? devices.find(handle) : nullptr;
  return device ? in_place_of(device->next.get_address(handle, name), name) : nullptr;
}

}  // namespace opscope::record::vulkan
