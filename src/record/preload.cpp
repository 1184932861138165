// The recorder's entry points, and the list of everything that it hooks.
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "capture/settings.h"
#include "record/api/api.h"
#include "record/core/session.h"
#include "record/cuda/cuda.h"
#include "record/device/node_hook.h"
#include "record/device/stepper.h"
#include "record/ggml/hooks.h"
#include "record/hook/process_hooks.h"
#include "record/opencl/opencl.h"
#include "record/opencl/queues.h"
#include "record/vulkan/vulkan.h"

namespace opscope::record {
namespace {

constexpr std::array kTriggers = {"ggml_init", "clEnqueueNDRangeKernel"};
constexpr std::array kDeviceBackends = {&cuda::kCudaBackend, &vulkan::kVulkanBackend, &opencl::kOpenClBackend};

bool started = false;
bool enabled = false;

void install_keeping_errno() {
  const int host_errno = errno;
  if (api::connect_modules()) trigger_hooks();
  install_hooks();
  errno = host_errno;
}

__attribute__((constructor)) void start_recorder() {
  if (std::exchange(started, true) || !configure_session()) return;
  set_trigger_symbols(kTriggers);
  add_hooks({process_hooks(), ggml::backend_hooks(), ggml::buffer_hooks(), ggml::cpu_hooks(), ggml::llama_hooks()});
  const bool collects = device::configured_mode() != device::Mode::kOff;
  if (collects) {
    add_hooks({device::node_hooks(), cuda::cuda_hooks(), vulkan::vulkan_hooks(), opencl::opencl_hooks(),
               opencl::queue_hooks()});
  }
  ggml::set_device_backends(std::span(kDeviceBackends).first(collects ? kDeviceBackends.size() : 0),
                            std::getenv(capture::kStepVariable) ? &device::kStepping : nullptr);
  enabled = true;
  install_keeping_errno();
}

}  // namespace
}  // namespace opscope::record

// Every shared object calls this weak symbol, meant for gprof, after relocation and before its constructors. That
// reports new modules without wrapping dlopen, whose search path depends on who calls it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) void __gmon_start__() {
  // A library's constructors run before the recorder's, and may use the API already.
  if (!opscope::record::started && opscope::record::api::is_linked_in()) opscope::record::start_recorder();
  if (opscope::record::enabled) opscope::record::install_keeping_errno();
}
