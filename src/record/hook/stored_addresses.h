// Finds the variables in which a library has stored the addresses of another's functions.
#pragma once

#include <vector>

#include "record/hook/module.h"

namespace opscope::record {

// The module's variables whose values lie between the two addresses.
std::vector<void**> find_stored_addresses(const Module& module, const void* lowest, const void* highest);

}  // namespace opscope::record
