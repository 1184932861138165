// What a reader should know about the machine, as one process may use it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opscope::drain {

// Pairs of a `capture::property` key and its value. With a `pid` of 0, it speaks of the calling process.
std::vector<std::pair<std::string_view, std::string>> describe_machine(uint32_t pid);

}  // namespace opscope::drain
