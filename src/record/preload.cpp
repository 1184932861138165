// The recorder's entry points, and the list of everything that it hooks.
#include <cerrno>

#include "record/core/session.h"
#include "record/cuda/cuda.h"
#include "record/ggml/hooks.h"
#include "record/hook/process_hooks.h"

namespace opscope::record {
namespace {

constexpr std::array kDeviceBackends = {&cuda::kCudaBackend};

bool enabled = false;

void install_keeping_errno() {
  const int host_errno = errno;
  install_hooks();
  errno = host_errno;
}

__attribute__((constructor)) void start_recorder() {
  if (!configure_session()) return;
  set_trigger_symbol("ggml_init");
  for (const auto hooks : {process_hooks(), ggml::backend_hooks(), ggml::buffer_hooks(), ggml::cpu_hooks(),
                           ggml::llama_hooks(), cuda::cuda_hooks()}) {
    add_hooks(hooks);
  }
  ggml::set_device_backends(kDeviceBackends);
  enabled = true;
  install_keeping_errno();
}

}  // namespace
}  // namespace opscope::record

// Every shared object calls this weak symbol, meant for gprof, after relocation and before its constructors. That
// reports new modules without wrapping dlopen, whose search path depends on who calls it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) void __gmon_start__() {
  if (opscope::record::enabled) opscope::record::install_keeping_errno();
}
