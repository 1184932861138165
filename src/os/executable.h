// What a program or a library needs and holds, read from its file.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::os {

// All of it is empty for a file of another kind.
struct Executable {
  std::vector<std::string> needed_libraries;
  std::vector<std::string> library_folders;  // where it has the loader look first
  // Its constant data, such as string literals. GPU code, which may take gigabytes, is in other sections.
  std::vector<std::string_view> constants;
  std::shared_ptr<const void> file;  // which keeps `constants` valid
};

Executable read_executable(const std::filesystem::path& path);

}  // namespace opscope::os
