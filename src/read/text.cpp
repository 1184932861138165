#include "read/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "read/input/input.h"

namespace opscope::read {
std::vector<std::string> read_lines(const std::string& path, size_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(max_bytes + 1, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (!file.is_open() || file.bad())
    throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  if (!file.eof())
    throw std::runtime_error(fmt::format("{} is longer than the limit of {} KiB", path, max_bytes / 1024));
  bytes.resize(static_cast<size_t>(file.gcount()));

  const std::string text = decoded(Input::of(bytes)).read_all();
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n\x1A", start), text.size());
    std::string& line = lines.emplace_back(text.substr(start, end - start));
    line.erase(line.find_last_not_of(" \t") + 1);
    line.erase(0, line.find_first_not_of(" \t"));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

}  // namespace opscope::read
