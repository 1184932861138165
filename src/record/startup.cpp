#include "record/startup.h"

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "capture/settings.h"
#include "record/api/api.h"
#include "record/core/session.h"
#include "record/cuda/cuda.h"
#include "record/device/node_hook.h"
#include "record/device/stepper.h"
#include "record/experiments.h"
#include "record/ggml/cpu_sampling.h"
#include "record/ggml/hooks.h"
#include "record/hook/process_hooks.h"
#include "record/opencl/opencl.h"
#include "record/opencl/queues.h"
#include "record/serving/serving.h"
#include "record/vulkan/vulkan.h"

namespace opscope::record {
namespace {

constexpr std::array kTriggers = {"ggml_init", "clEnqueueNDRangeKernel"};
constexpr std::array kDeviceBackends = {&cuda::kCudaBackend, &vulkan::kVulkanBackend, &opencl::kOpenClBackend};

bool started = false;
bool enabled = false;

}  // namespace

void choose_hooks(bool steps, bool times_every_cpu_graph) {
  ggml::set_cpu_sampling(!times_every_cpu_graph);
  const Experiments* experiments = chosen_experiments();
  const bool collects = !experiments && device::configured_mode() != device::Mode::kOff;
  ggml::set_device_backends(std::span(kDeviceBackends).first(collects ? kDeviceBackends.size() : 0),
                            steps ? &device::kStepping : nullptr, device::configured_mode() != device::Mode::kSampled);
  static bool added = false;
  if (std::exchange(added, true)) return;
  set_trigger_symbols(kTriggers);
  set_gatekeeper("ggml_init", ggml::Library::accepts);
  add_process_hooks();
  add_hooks({ggml::backend_hooks(), ggml::buffer_hooks(), ggml::cpu_hooks(), ggml::llama_hooks(), ggml::program_hooks(),
             ggml::schedule_hooks(), serving::answer_hooks(), serving::batch_hooks(), serving::http_hooks()});
  if (experiments) {
    add_hooks({experiments->ggml_hooks, experiments->opencl_hooks});
    ggml::takeover = experiments->compute_split;
  }
  if (collects)
    add_hooks({device::node_hooks(), vulkan::vulkan_hooks(), vulkan::loader_hooks(), opencl::opencl_hooks(),
               opencl::queue_hooks()});
  if (collects && cuda::is_wanted()) add_hooks({cuda::cuda_hooks()});
}

void start_from_environment() {
  if (std::exchange(started, true) || !configure_session()) return;
  // Without an output, it is GGML_PROFILE that asks for the capture, and its files list every op.
  const char* cpu_mode = std::getenv(capture::kCpuModeVariable);
  if (cpu_mode && std::string_view(cpu_mode) == capture::kEveryOpMode) ggml::keep_ops_of_every_graph();
  choose_hooks(std::getenv(capture::kStepVariable) != nullptr,
               cpu_mode ? std::string_view(cpu_mode) == "every" : !std::getenv(capture::kOutputVariable));
  enabled = true;
  hook_new_modules();
}

void follow_later_modules() { enabled = true; }

void hook_new_modules() {
  // A library's constructors run before the recorder's, and may use the API already.
  if (!started && api::is_needed_before_start()) start_from_environment();
  if (!enabled || hooks_are_withdrawn()) return;
  const int host_errno = errno;
  if (api::connect_modules()) trigger_hooks();
  install_hooks();
  errno = host_errno;
}

}  // namespace opscope::record
