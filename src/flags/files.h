// Where registries and presets come from.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::flags {

struct ShippedFile {
  std::string_view name;
  std::string_view text;
};
std::vector<ShippedFile> shipped_registries();
std::vector<ShippedFile> shipped_presets();

// The `.toml` files of each file or folder that the variable lists, then those of ~/.config/opscope/`folder`.
std::vector<std::filesystem::path> user_files(const char* variable, std::string_view folder);

constexpr size_t kMaxScriptBytes = size_t{4} << 20;

// Throws std::runtime_error if the file cannot be read or is too long.
std::string bytes_of(const std::string& path, size_t max_bytes = kMaxScriptBytes);
// For opscope's own working files; base/outputs.h serves the user's. Throws std::runtime_error on failure.
void write_file(const std::string& path, std::string_view bytes, bool append = false);
// To UTF-8 without a byte order mark.
std::string decode(std::string_view bytes);
inline std::string text_of(const std::string& path) { return decode(bytes_of(path)); }

}  // namespace opscope::flags
