// The recorder as a Vulkan layer: its side of the loader's protocol, joining the chains of instances and devices.
#include "record/vulkan/creation.h"

#include <vulkan/vk_layer.h>

#include "record/vulkan/vulkan.h"

namespace opscope::record::vulkan {
namespace {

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
  return create_instance_with(link->pfnNextGetInstanceProcAddr, info, allocator, out);
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* out) {
  const auto* link = take_link<VkLayerDeviceCreateInfo>(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
  if (!link) return VK_ERROR_INITIALIZATION_FAILED;
  return create_device_with(link->pfnNextGetInstanceProcAddr, link->pfnNextGetDeviceProcAddr, physical, info, allocator,
                            out);
}

PFN_vkVoidFunction get_instance_address(VkInstance handle, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkGetInstanceProcAddr") return erase_type(get_instance_address);
  if (wanted == "vkGetDeviceProcAddr") return erase_type(get_device_address);
  if (wanted == "vkCreateInstance") return erase_type(create_instance);
  if (wanted == "vkCreateDevice") return erase_type(create_device);
  return get_address_in_instance(handle, name);
}

}  // namespace

std::span<const Hook> loader_hooks() { return {}; }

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
