// ggml's Vulkan backend, which is timed through a layer in this library or, on Windows, through its imports.
#pragma once

#include "record/ggml/device_backend.h"
#include "record/hook/installer.h"

namespace opscope::record::vulkan {

std::span<const Hook> vulkan_hooks();
// Those that put the recorder between the backend and Vulkan's loader, where no layer does.
std::span<const Hook> loader_hooks();
bool is_vulkan_backend(const Module& module);
extern const ggml::DeviceBackend kVulkanBackend;

}  // namespace opscope::record::vulkan
