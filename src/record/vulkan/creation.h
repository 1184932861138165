// Stands in for the functions that create Vulkan's instances and devices, and that look their functions up. Each is
// told what is below the recorder, which is the next layer on Linux and the loader itself on Windows.
#pragma once

#include "record/vulkan/device.h"

namespace opscope::record::vulkan {

template <class Structure, class Accept>
const Structure* find_in_chain(const void* chain, VkStructureType type, Accept accept) {
  for (const auto* link = static_cast<const VkBaseInStructure*>(chain); link; link = link->pNext) {
    const auto* structure = reinterpret_cast<const Structure*>(link);
    if (link->sType == type && accept(*structure)) return structure;
  }
  return nullptr;
}

template <class Function>
PFN_vkVoidFunction erase_type(Function* function) {
  return reinterpret_cast<PFN_vkVoidFunction>(function);
}

VkResult create_instance_with(PFN_vkGetInstanceProcAddr below, const VkInstanceCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkInstance* out);
VkResult create_device_with(PFN_vkGetInstanceProcAddr in_instance, PFN_vkGetDeviceProcAddr get_address,
                            VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                            const VkAllocationCallbacks* allocator, VkDevice* out);

// The handle of the instance that one of those functions has created, or null.
VkInstance instance_of(VkPhysicalDevice physical);

// Both return null for an object that was not created here.
PFN_vkVoidFunction get_address_in_instance(VkInstance handle, const char* name);
PFN_vkVoidFunction get_device_address(VkDevice handle, const char* name);

}  // namespace opscope::record::vulkan
