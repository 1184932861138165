// Turns profiling on in the program's queues, without showing that to the program.
#pragma once

#include "record/hook/installer.h"

namespace opscope::record::opencl {

std::span<const Hook> queue_hooks();
bool has_profiled_queue();

// The loader's and the drivers' own calls are not the program's.
bool is_opencl_client(const Module& module);

}  // namespace opscope::record::opencl
