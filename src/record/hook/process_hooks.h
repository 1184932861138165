// Flushes the capture when the program leaves without running its exit handlers.
#pragma once

#include "record/hook/installer.h"

namespace opscope::record {

std::span<const Hook> process_hooks();

}  // namespace opscope::record
