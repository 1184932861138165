// Lists in variables, as the Adreno fork reads them.
#pragma once

#include <string>
#include <vector>

namespace opscope::flags {

// Each item is trimmed, and empty ones are dropped.
inline std::vector<std::string> split_at_commas(const std::string& list) {
  constexpr const char* kSpace = " \t\r\n";
  std::vector<std::string> items;
  for (size_t at = 0; at < list.size();) {
    const std::string item = list.substr(at, list.find(',', at) - at);
    at += item.size() + 1;
    if (const size_t first = item.find_first_not_of(kSpace); first != std::string::npos)
      items.push_back(item.substr(first, item.find_last_not_of(kSpace) + 1 - first));
  }
  return items;
}

}  // namespace opscope::flags
