// Reads the files of /proc and /sys, whose sizes are not known beforehand.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

namespace opscope::drain {

// Empty if the file cannot be read.
inline std::string read_small_file(const std::string& path, size_t max_bytes) {
  std::string text;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  std::array<char, 4096> block{};
  for (ssize_t got = 0; (got = read(file, block.data(), std::min(block.size(), max_bytes - text.size()))) > 0;)
    text.append(block.data(), static_cast<size_t>(got));
  close(file);
  return text;
}

}  // namespace opscope::drain
