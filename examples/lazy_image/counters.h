// The runtime's own count of what it did, to hold opscope's report against.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lazy {

inline std::map<std::string, uint64_t> counters;

}  // namespace lazy
