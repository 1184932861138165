// Keeps ggml's debug markers on only while it names a pipeline.
//
// ggml tells Vulkan its pipelines' names only if GGML_VK_DEBUG_MARKERS is set, so the recorder pretends that it is. But
// newer builds then also format a label for every node and every dispatch, which slows a fast token by 3%. One variable
// of ggml's decides both. So the recorder sets that variable as a pipeline is created, and clears it once the name has
// come. For the rest of the time it has the value that it would have had without the recorder.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <mutex>

namespace opscope::record::vulkan {

// One for each instance. ggml may create several pipelines at once, each on a thread of its own.
class MarkerSwitch {
 public:
  void saw_new_instance(VkInstance instance);
  void saw_new_pipeline();
  void saw_name();

 private:
  std::mutex mutex_;
  VkInstance new_instance_ = VK_NULL_HANDLE;  // until its first pipeline, by which time ggml has stored it
  bool* markers_are_on_ = nullptr;            // null if ggml's variable was not found
  int awaited_names_ = 0;
};

}  // namespace opscope::record::vulkan
