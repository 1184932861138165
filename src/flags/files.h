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

// For opscope's own working files; os/outputs.h serves the user's. Throws on failure.
void write_file(const std::string& path, std::string_view bytes, bool append = false);
// Of a script, a registry or a preset, as UTF-8. Throws if it cannot be read, is too long, or is not text.
std::string text_of(const std::string& path);

}  // namespace opscope::flags
