// Finds the variables in which a library has stored the addresses of another's functions.
#pragma once

#include <span>
#include <vector>

namespace opscope::record {

// The words of `data` whose values lie between the two addresses.
std::vector<void**> find_stored_addresses(std::span<void*> data, const void* lowest, const void* highest);

}  // namespace opscope::record
