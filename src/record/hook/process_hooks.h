// Hooks into the C library: leaving without the exit handlers, and looking functions up by name.
#pragma once

#include "record/hook/installer.h"

namespace opscope::record {

std::span<const Hook> process_hooks();

// Whether the module is a language's bridge to C, whose lookups by name are hooked.
bool calls_foreign_functions(const Module& module);

}  // namespace opscope::record
