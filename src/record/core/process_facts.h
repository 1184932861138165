// What a reader should know about the process and its machine.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opscope::record {

// Pairs of a `capture::property` key and its value, already redacted.
std::vector<std::pair<std::string_view, std::string>> describe_process();

}  // namespace opscope::record
