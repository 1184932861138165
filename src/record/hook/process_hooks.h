// Hooks into the system's libraries: starting and leaving programs, loading libraries, and looking functions up by
// name.
#pragma once

#include "record/hook/installer.h"

namespace opscope::record {

void add_process_hooks();

// Whether the module is a language's bridge to C, whose lookups by name are hooked.
bool calls_foreign_functions(const Module& module);

}  // namespace opscope::record
