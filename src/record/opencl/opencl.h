// OpenCL, in ggml's backend or in any other program.
#pragma once

#include "record/ggml/device_backend.h"
#include "record/hook/installer.h"

namespace opscope::record::opencl {

std::span<const Hook> opencl_hooks();
extern const ggml::DeviceBackend kOpenClBackend;

}  // namespace opscope::record::opencl
