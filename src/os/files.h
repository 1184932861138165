// Questions about files and names, and files that only their owner may read.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace opscope::os {

// As a shell matches: `*`, `?` and `[...]`, against the whole text.
bool matches_glob(const std::string& text, const std::string& pattern);

bool is_executable_file(const std::string& path);
// If not, errno says why.
bool can_create_files_in(const std::filesystem::path& folder);

// These create only what does not exist. The first returns false if there is such a folder already.
bool create_private_folder(const std::filesystem::path& path);
void create_private_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace opscope::os
