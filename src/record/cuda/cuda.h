// ggml's CUDA backend.
#pragma once

#include "record/device/collector.h"
#include "record/ggml/device_backend.h"
#include "record/hook/installer.h"

namespace opscope::record::cuda {

// Whether this process is to time the ops on CUDA.
bool is_wanted();
std::span<const Hook> cuda_hooks();
extern const ggml::DeviceBackend kCudaBackend;

// While this thread is in a CUDA split, that backend's collector.
inline constinit thread_local device::Collector* active_collector = nullptr;
// Whether the CUDA runtime has fetched its launch functions through the hooks.
bool launches_are_hooked();
// How often a graph has been instantiated or updated while no collector was watching.
uint32_t unseen_graph_changes();
// For a runtime that had found its driver before `attach`. Call it on a thread that is in no call of the driver.
void hook_running_driver();

}  // namespace opscope::record::cuda
