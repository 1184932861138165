// Reads a file into memory.
#pragma once

#include <cstdint>
#include <string>

namespace opscope::base {

// `-` is standard input. Throws if the file cannot be read or is longer than `max_bytes`, which a file of known size
// is told before any of it is read.
std::string read_whole_file(const std::string& path, uint64_t max_bytes);

// Less if the file is shorter, and empty if it cannot be read. This suits the files of /proc and /sys.
std::string read_start_of_file(const std::string& path, size_t bytes);

}  // namespace opscope::base
