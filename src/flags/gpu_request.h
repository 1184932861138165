// Whether a command asks for a GPU.
#pragma once

#include "flags/launch.h"

namespace opscope::flags {

enum class GpuRequest : uint8_t {
  kNone,  // it uses one if there is one
  kAsks,
  kRefuses,
};

// By llama.cpp's --device and --gpu-layers, their variables, and the choice of visible devices in the launch itself.
GpuRequest gpu_request_of(const Launch& launch);

}  // namespace opscope::flags
