// Puts the recorder between ggml's Vulkan backend and the loader, through that backend's imports. A layer would need an
// entry in the registry, or variables that the loader ignores for an administrator.
#include <set>

#include "record/vulkan/creation.h"
#include "record/vulkan/vulkan.h"

namespace opscope::record::vulkan {
namespace {

std::atomic<PFN_vkGetInstanceProcAddr> loaders_lookup = nullptr;

void remember_loader(const Module& loader) {
  if (!loaders_lookup.load())
    loaders_lookup.store(reinterpret_cast<PFN_vkGetInstanceProcAddr>(loader.own_symbol("vkGetInstanceProcAddr")));
}

VkResult create_instance(const VkInstanceCreateInfo* info, const VkAllocationCallbacks* allocator, VkInstance* out) {
  return create_instance_with(loaders_lookup.load(), info, allocator, out);
}

VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo* info,
                       const VkAllocationCallbacks* allocator, VkDevice* out) {
  const PFN_vkGetInstanceProcAddr lookup = loaders_lookup.load();
  const auto in_device =
      reinterpret_cast<PFN_vkGetDeviceProcAddr>(lookup(instance_of(physical), "vkGetDeviceProcAddr"));
  const VkResult result = create_device_with(lookup, in_device, physical, info, allocator, out);
  if (result != VK_SUCCESS) return result;
  // Wine's loader gives all devices one key, so nothing tells which of them a command is for.
  static std::mutex mutex;
  static auto* const keys = new std::set<const void*>;
  const std::lock_guard lock(mutex);
  if (!keys->insert(key_of(*out)).second) devices.find(*out)->can_stamp = false;
  return result;
}

PFN_vkVoidFunction look_up(VkInstance instance, const char* name) {
  const std::string_view wanted = name;
  if (wanted == "vkGetInstanceProcAddr") return erase_type(look_up);
  if (wanted == "vkCreateInstance") return erase_type(create_instance);
  // An instance that was created unseen is left alone.
  const PFN_vkVoidFunction found = get_address_in_instance(instance, name);
  if (!found) return loaders_lookup.load()(instance, name);
  return wanted == "vkGetDeviceProcAddr" ? erase_type(get_device_address)
         : wanted == "vkCreateDevice"    ? erase_type(create_device)
                                         : found;
}

PFN_vkVoidFunction on_look_up(Original<PFN_vkVoidFunction(VkInstance, const char*)> original, VkInstance instance,
                              const char* name) {
  remember_loader(*original.module);
  return look_up(instance, name);
}

PFN_vkVoidFunction on_look_up_in_device(Original<PFN_vkVoidFunction(VkDevice, const char*)> original, VkDevice device,
                                        const char* name) {
  return device && devices.find(device) ? get_device_address(device, name) : original.call(device, name);
}

VkResult on_create_instance(Original<decltype(create_instance)> original, const VkInstanceCreateInfo* info,
                            const VkAllocationCallbacks* allocator, VkInstance* out) {
  remember_loader(*original.module);
  return create_instance(info, allocator, out);
}

VkResult on_create_device(Original<decltype(create_device)> original, VkPhysicalDevice physical,
                          const VkDeviceCreateInfo* info, const VkAllocationCallbacks* allocator, VkDevice* out) {
  return (instance_of(physical) ? create_device : original.call)(physical, info, allocator, out);
}

// Older builds import every command, and newer ones still a few.
template <const auto& kName, class Function>
struct Command;

template <const auto& kName, class Result, class Object, class... Arguments>
struct Command<kName, Result (*)(Object, Arguments...)> {
  static Result on_call(Original<Result(Object, Arguments...)> original, Object object, Arguments... arguments) {
    static const auto kOurs = reinterpret_cast<Result (*)(Object, Arguments...)>(find_command(kName));
    return (devices.find(object) ? kOurs : original.call)(object, arguments...);
  }
  static constexpr Hook kHook{kName, kWrap<on_call>, is_vulkan_backend};
};

constexpr const char* kBindPipeline = "vkCmdBindPipeline";
constexpr const char* kDispatch = "vkCmdDispatch";
constexpr const char* kCopyBuffer = "vkCmdCopyBuffer";
constexpr const char* kFillBuffer = "vkCmdFillBuffer";
constexpr const char* kBarrier = "vkCmdPipelineBarrier";
constexpr const char* kEndCommands = "vkEndCommandBuffer";
constexpr const char* kSubmit = "vkQueueSubmit";
constexpr const char* kWaitForFences = "vkWaitForFences";
constexpr const char* kCreatePipelines = "vkCreateComputePipelines";

constexpr std::array kHooks = {
    Hook{"vkGetInstanceProcAddr", kWrap<on_look_up>, is_vulkan_backend},
    Hook{"vkGetDeviceProcAddr", kWrap<on_look_up_in_device>, is_vulkan_backend},
    Hook{"vkCreateInstance", kWrap<on_create_instance>, is_vulkan_backend},
    Hook{"vkCreateDevice", kWrap<on_create_device>, is_vulkan_backend},
    Command<kBindPipeline, PFN_vkCmdBindPipeline>::kHook,
    Command<kDispatch, PFN_vkCmdDispatch>::kHook,
    Command<kCopyBuffer, PFN_vkCmdCopyBuffer>::kHook,
    Command<kFillBuffer, PFN_vkCmdFillBuffer>::kHook,
    Command<kBarrier, PFN_vkCmdPipelineBarrier>::kHook,
    Command<kEndCommands, PFN_vkEndCommandBuffer>::kHook,
    Command<kSubmit, PFN_vkQueueSubmit>::kHook,
    Command<kWaitForFences, PFN_vkWaitForFences>::kHook,
    Command<kCreatePipelines, PFN_vkCreateComputePipelines>::kHook,
};

}  // namespace

std::span<const Hook> loader_hooks() { return kHooks; }

}  // namespace opscope::record::vulkan
