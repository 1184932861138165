// The layer's side of the loader's protocol: joining the chains of instances and devices.
#include "record/vulkan/device.h"

#include <vulkan/vk_layer.h>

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

template <class Structure, class Accept>
const Structure* find_in_chain(const void* chain, VkStructureType type, Accept accept) {
  for (const auto* link = static_cast<const VkBaseInStructure*>(chain); link; link = link->pNext) {
    const auto* structure = reinterpret_cast<const Structure*>(link);
    if (link->sType == type && accept(*structure)) return structure;
  }
  return nullptr;
}

// Takes this layer's link off the loader's list, as each layer must before it calls the next.
template <class CreateInfo>
auto* take_link(const void* chain, VkStructureType type) {
  auto* info = const_cast<CreateInfo*>(
      find_in_chain<CreateInfo>(chain, type, [](const CreateInfo& it) { return it.function == VK_LAYER_LINK_INFO; }));
  auto* link = info ? info->u.pLayerInfo : nullptr;
  if (link) info->u.pLayerInfo = link->pNext;
  return link;
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator, VkInstance* out) {
  const auto* link = take_link<VkLayerInstanceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
  if (!link) return VK_ERROR_INITIALIZATION_FAILED;
  const Instance unborn{VK_NULL_HANDLE, link->pfnNextGetInstanceProcAddr};
  const VkResult result = unborn.next<PFN_vkCreateInstance>("vkCreateInstance")(info, allocator, out);
  if (result != VK_SUCCESS) return result;
  Instance* instance = instances.add(*out);
  if (instance) *instance = {*out, unborn.get_address};
  return instance ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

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

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* out) {
  const auto* link = take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  const Instance* instance = instances.find(physical);
  if (!link || !instance) return VK_ERROR_INITIALIZATION_FAILED;
  const Instance below{instance->handle, link->pfnNextGetInstanceProcAddr};
  const PFN_vkGetDeviceProcAddr get_address = link->pfnNextGetDeviceProcAddr;
  const VkResult result = below.next<PFN_vkCreateDevice>("vkCreateDevice")(physical, info, allocator, out);
  if (result != VK_SUCCESS) return result;
  Device* device = devices.add(*out);
  if (!device) return VK_ERROR_OUT_OF_HOST_MEMORY;
  device->handle = *out;
  device->next = load_functions(*out, get_address);
  has_device.store(true);
  describe_timestamps(*device, *instance, physical, *info);
  return VK_SUCCESS;
}

template <class Function>
PFN_vkVoidFunction erase_type(Function* function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

// A function that the layers below lack must stay absent.
PFN_vkVoidFunction in_place_of(PFN_vkVoidFunction below, const char* name) {
  const PFN_vkVoidFunction ours = below ? find_command(name) : nullptr;
  return ours ? ours : below;
}

PFN_vkVoidFunction get_device_address(VkDevice handle, const char* name) {
  if (std::string_view(name) == "vkGetDeviceProcAddr") return erase_type(get_device_address);
  const Device* device = handle ? devices.find(handle) : nullptr;
  return device ? in_place_of(device->next.get_address(handle, name), name) : nullptr;
}

PFN_vkVoidFunction get_instance_address(VkInstance handle, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkGetInstanceProcAddr") return erase_type(get_instance_address);
  if (wanted == "vkGetDeviceProcAddr") return erase_type(get_device_address);
  if (wanted == "vkCreateInstance") return erase_type(create_instance);
  if (wanted == "vkCreateDevice") return erase_type(create_device);
  const Instance* instance = handle ? instances.find(handle) : nullptr;
  return instance ? in_place_of(instance->get_address(handle, name), name) : nullptr;
}

}  // namespace
}  // namespace opscope::record::vulkan

// The layer's manifest names this function.
extern "C" __attribute__((visibility("default"))) VkResult opscope_vulkan_layer(VkNegotiateLayerInterface* interface) {
  if (interface->loaderLayerInterfaceVersion < 2) return VK_ERROR_INITIALIZATION_FAILED;
  interface->loaderLayerInterfaceVersion = 2;
  interface->pfnGetInstanceProcAddr = opscope::record::vulkan::get_instance_address;
  interface->pfnGetDeviceProcAddr = opscope::record::vulkan::get_device_address;
  interface->pfnGetPhysicalDeviceProcAddr = nullptr;
  return VK_SUCCESS;
}
