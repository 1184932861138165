// `--capture-kernels`: follows a program's OpenCL calls, and saves the chosen launches as a bundle.
#pragma once

#include "record/hook/installer.h"

namespace opscope::experiment {

std::span<const record::Hook> kernel_capture_hooks();

// For programs that open OpenCL's library themselves, and so call it through no table.
extern const record::Hook kLookupHook;

}  // namespace opscope::experiment
