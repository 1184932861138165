// Hooks into the C library: leaving without the exit handlers, and looking functions up by name.
#pragma once

#include "record/hook/installer.h"

namespace opscope::record {

std::span<const Hook> process_hooks();

}  // namespace opscope::record
