#include "flags/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "flags/words.h"
#include "read/input/input.h"

namespace opscope::flags {

namespace fs = std::filesystem;

std::vector<ShippedFile> shipped_registries() {
  return {
#include "shipped_registries.inc"
  };
}

std::vector<ShippedFile> shipped_presets() {
  return {
#include "shipped_presets.inc"
  };
}

std::vector<fs::path> user_files(const char* variable, std::string_view folder) {
  const auto value_of = [](const char* name) { return std::string(std::getenv(name) ? std::getenv(name) : ""); };
  std::vector<fs::path> found;
  const auto add_folder = [&](const fs::path& place) {
    const size_t first = found.size();
    std::error_code missing;
    for (const fs::directory_entry& entry : fs::directory_iterator(place, missing)) {
      if (entry.path().extension() == ".toml") found.push_back(entry.path());
    }
    std::sort(found.begin() + static_cast<ptrdiff_t>(first), found.end());
  };
  for (const std::string& place : split(value_of(variable), ':')) {
    if (fs::is_directory(place)) {
      add_folder(place);
    } else if (!place.empty()) {
      found.emplace_back(place);
    }
  }
  const std::string chosen = value_of("XDG_CONFIG_HOME");
  add_folder(fs::path(chosen.empty() ? value_of("HOME") + "/.config" : chosen) / "opscope" / folder);
  return found;
}

std::string bytes_of(const std::string& path, size_t max_bytes) {
  std::ifstream file(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::string bytes;
  for (std::array<char, 1 << 16> block; file && bytes.size() <= max_bytes;) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), static_cast<size_t>(file.gcount()));
  }
  if (!file.is_open() || file.bad())
    throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  if (bytes.size() > max_bytes)
    throw std::runtime_error(fmt::format("{} is longer than the limit of {} MiB", path, max_bytes >> 20));
  return bytes;
}

void write_file(const std::string& path, std::string_view bytes, bool append) {
  std::ofstream file(path, std::ios::binary | (append ? std::ios::app : std::ios::trunc));
  if (!(file << bytes << std::flush))
    throw std::runtime_error(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

std::string decode(std::string_view bytes) { return read::decoded(read::Input::of(bytes)).read_all(); }

}  // namespace opscope::flags
