// Which builds of the libraries that decide a run's speed are loaded.
#pragma once

#include <functional>
#include <string_view>

#include "record/hook/module.h"

namespace opscope::record {

// For each module as it is found. Calls must not overlap.
void note_loaded_code(const Module& module);

// Calls `visit(key, value)` with a property for each. It takes no lock, so a forked child may call it.
void describe_loaded_code(const std::function<void(std::string_view, std::string_view)>& visit);

}  // namespace opscope::record
