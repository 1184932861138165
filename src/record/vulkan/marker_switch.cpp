#include "record/vulkan/marker_switch.h"

#include <atomic>
#include <utility>

#include "record/core/notes.h"
#include "record/vulkan/vulkan.h"

namespace opscope::record::vulkan {
namespace {

// ggml does not export its `vk_instance`. That begins with the instance, the switch, and the functions for names and
// for labels. A sanitizer puts gaps between a module's variables, and would object to reading across them.
[[gnu::no_sanitize_address]] void add_switches(std::span<void*> words, VkInstance instance, std::vector<bool*>& found) {
  for (size_t at = 0; at + 3 < words.size(); ++at) {
    if (words[at] == instance && address_of(words[at + 1]) == 1 && words[at + 2] && words[at + 3])
      found.push_back(reinterpret_cast<bool*>(&words[at + 1]));
  }
}

// Null unless exactly one of the backend's variables looks like it.
bool* find_ggmls_switch(VkInstance instance) {
  std::vector<bool*> found;
  for_each_module(is_vulkan_backend, [&](const Module& backend) {
    for (const std::span<void*> words : backend.variables()) add_switches(words, instance, found);
  });
  if (found.size() == 1) return found[0];
  note("vulkan-labels",
       "opscope has ggml name its Vulkan pipelines, but could not stop this build from labelling every node as well. "
       "That may slow a small model by a few percent. Update opscope.");
  return nullptr;
}

}  // namespace

void MarkerSwitch::saw_new_instance(VkInstance instance) {
  const std::lock_guard lock(mutex_);
  new_instance_ = instance;
  markers_are_on_ = nullptr;
  awaited_names_ = 0;
}

void MarkerSwitch::saw_new_pipeline() {
  const std::lock_guard lock(mutex_);
  if (new_instance_) markers_are_on_ = find_ggmls_switch(std::exchange(new_instance_, VK_NULL_HANDLE));
  ++awaited_names_;
  if (markers_are_on_) std::atomic_ref(*markers_are_on_).store(true, std::memory_order_relaxed);
}

void MarkerSwitch::saw_name() {
  const std::lock_guard lock(mutex_);
  if (awaited_names_ > 0 && --awaited_names_ == 0 && markers_are_on_)
    std::atomic_ref(*markers_are_on_).store(false, std::memory_order_relaxed);
}

}  // namespace opscope::record::vulkan
