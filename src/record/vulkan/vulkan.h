// ggml's Vulkan backend, which is timed through a layer in this library.
#pragma once

#include "record/ggml/device_backend.h"
#include "record/hook/installer.h"

namespace opscope::record::vulkan {

std::span<const Hook> vulkan_hooks();
extern const ggml::DeviceBackend kVulkanBackend;

}  // namespace opscope::record::vulkan
