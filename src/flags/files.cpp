#include "flags/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/unicode/encoding.h"
#include "base/whole_file.h"
#include "flags/words.h"
#include "os/conventions.h"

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
  for (const std::string& place : split(value_of(variable), os::kListSeparator)) {
    if (fs::is_directory(place)) {
      add_folder(place);
    } else if (!place.empty()) {
      found.emplace_back(place);
    }
  }
  const std::string chosen = value_of(os::kConfigurationVariable);
  add_folder(fs::path(chosen.empty() ? value_of(os::kHomeVariable) + "/.config" : chosen) / "opscope" / folder);
  return found;
}

void write_file(const std::string& path, std::string_view bytes, bool append) {
  std::ofstream file(path, std::ios::binary | (append ? std::ios::app : std::ios::trunc));
  if (!(file << bytes << std::flush))
    throw base::system_failure(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
}

std::string text_of(const std::string& path) {
  std::string text = base::to_utf8(base::read_whole_file(path, kMaxScriptBytes));
  if (text.find('\0') != std::string::npos)
    throw base::not_my_format("cannot tell the encoding of " + path + ", which holds null bytes; save it as UTF-8");
  return text;
}

}  // namespace opscope::flags
