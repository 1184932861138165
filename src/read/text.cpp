#include "read/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

namespace opscope::read {
namespace {

// Each half of a surrogate pair becomes a replacement character; no format read through here needs more.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    unsigned unit = static_cast<unsigned char>(bytes[i + (big_endian ? 0 : 1)]) << 8 |
                    static_cast<unsigned char>(bytes[i + (big_endian ? 1 : 0)]);
    if (unit >= 0xD800 && unit < 0xE000) unit = 0xFFFD;
    const int tail = unit < 0x80 ? 0 : unit < 0x800 ? 1 : 2;
    text += static_cast<char>((tail == 0 ? 0 : tail == 1 ? 0xC0 : 0xE0) | unit >> (6 * tail));
    for (int k = tail - 1; k >= 0; --k) text += static_cast<char>(0x80 | (unit >> (6 * k) & 0x3F));
  }
  return text;
}

std::string decode(std::string text) {
  const bool big_endian = text.starts_with("\xFE\xFF") || text.starts_with('\0');
  if (big_endian || text.starts_with("\xFF\xFE") || (text.size() > 1 && text[1] == '\0'))
    text = from_utf16(text, big_endian);
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

}  // namespace

std::vector<std::string> read_lines(const std::string& path, size_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(max_bytes + 1, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (!file.is_open() || file.bad())
    throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  if (!file.eof())
    throw std::runtime_error(fmt::format("{} is longer than the limit of {} KiB", path, max_bytes / 1024));
  bytes.resize(static_cast<size_t>(file.gcount()));

  const std::string text = decode(std::move(bytes));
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
