// Text files as people really save them.
#pragma once

#include <string>
#include <vector>

namespace opscope::read {

// The lines of a file in UTF-8 or UTF-16, with or without a byte order mark and with any line ends, each without the
// spaces around it. Throws std::runtime_error if it cannot be read or is longer than `max_bytes`.
std::vector<std::string> read_lines(const std::string& path, size_t max_bytes);

}  // namespace opscope::read
