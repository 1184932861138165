// Gives each instance of the Vulkan backend its timer.
#include <cstdlib>
#include <cstring>

#include "capture/settings.h"
#include "record/ggml/per_backend.h"
#include "record/vulkan/split_timer.h"
#include "record/vulkan/vulkan.h"

namespace opscope::record::vulkan {
namespace {

ggml::PerBackend<SplitTimer> timers;
std::atomic<bool> asked_for_markers = false;

bool begin_split(const ggml::abi::Backend* backend, const ggml::DeviceSplit& split) {
  if (!has_device.load()) return false;
  active_timer =
      timers.find_or_create(backend, [] { return new (std::nothrow) SplitTimer(device::configured_mode()); });
  if (active_timer) active_timer->begin_split(split);
  return active_timer != nullptr;
}

void end_split() {
  if (SplitTimer* timer = std::exchange(active_timer, nullptr)) timer->end_split();
}

void abandon_split() {
  if (SplitTimer* timer = std::exchange(active_timer, nullptr)) timer->abandon_split();
}

void harvest(const ggml::abi::Backend* backend) {
  if (SplitTimer* timer = timers.find(backend)) timer->harvest();
}

void after_wait(const ggml::abi::Backend* backend, int64_t wait_start_ns) {
  if (SplitTimer* timer = timers.find(backend)) timer->saw_wait(wait_start_ns);
  harvest(backend);
}

void release(const ggml::abi::Backend* backend) {
  harvest(backend);
  timers.release(backend);
}

// ggml names its pipelines only if this variable is set. The labels that also come with it end at the layer.
const char* on_getenv(Original<const char*(const char*)> original, const char* name) {
  const char* value = original.call(name);
  if (value || std::strcmp(name, "GGML_VK_DEBUG_MARKERS") != 0 || !original.call(capture::kVulkanVariable))
    return value;
  asked_for_markers.store(true);
  return "1";
}

constexpr std::array kHooks = {Hook{"getenv", kWrap<on_getenv>, is_vulkan_backend}};

}  // namespace

bool is_vulkan_backend(const Module& module) { return module.own_symbol("ggml_backend_vk_reg") != nullptr; }

bool markers_are_wanted() { return !asked_for_markers.load(); }

std::span<const Hook> vulkan_hooks() { return kHooks; }

const ggml::DeviceBackend kVulkanBackend = {"Vulkan", begin_split, end_split, abandon_split, after_wait, release, true};

}  // namespace opscope::record::vulkan
