#include "base/whole_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "base/error.h"

namespace opscope::base {
namespace {

// Returns 0 or an errno.
int read_up_to(const std::string& path, uint64_t limit_bytes, std::string& bytes) {
  constexpr uint64_t kBlockBytes = 1 << 16;
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> owned(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"));
  std::FILE* file = path == "-" ? stdin : owned.get();
  if (!file) return errno;
  while (bytes.size() < limit_bytes && !std::feof(file)) {
    const size_t before = bytes.size();
    bytes.resize(before + std::min(kBlockBytes, limit_bytes - before));
    bytes.resize(before + std::fread(&bytes[before], 1, bytes.size() - before, file));
    if (std::ferror(file)) return errno;
  }
  return 0;
}

std::string describe_size(uint64_t bytes) {
  for (const auto& [shift, unit] : {std::pair{30, " GiB"}, {20, " MiB"}, {10, " KiB"}}) {
    if (bytes > 0 && bytes % (uint64_t{1} << shift) == 0) return std::to_string(bytes >> shift) + unit;
  }
  return std::to_string(bytes) + " bytes";
}

}  // namespace

std::string read_whole_file(const std::string& path, uint64_t max_bytes) {
  const auto too_long = [&] { return broken_input(path + " is longer than the limit of " + describe_size(max_bytes)); };
  std::error_code size_is_unknown;
  const uint64_t size = std::filesystem::file_size(path, size_is_unknown);
  if (!size_is_unknown && size > max_bytes) throw too_long();
  std::string bytes;
  if (!size_is_unknown) bytes.reserve(size + (1 << 16));
  if (const int error = read_up_to(path, max_bytes + 1, bytes))
    throw system_failure("cannot read " + path + ": " + std::strerror(error));
  if (bytes.size() > max_bytes) throw too_long();
  return bytes;
}

std::string read_start_of_file(const std::string& path, size_t bytes) {
  std::string start;
  return read_up_to(path, bytes, start) == 0 ? start : "";
}

}  // namespace opscope::base
