#include "tune/run/kept_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "os/files.h"

namespace opscope::tune {

void open_kept_folder(const std::string& folder) {
  constexpr std::array kNamesOfRuns = {"run-[0-9]*-*", "warm-up-[0-9]*-*", "diff-[0-9]*-*", "[ab][0-9]*.opscope"};
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error || !os::can_create_files_in(folder)) {
    throw base::system_failure(
        fmt::format("cannot keep runs in {}: {}", folder, error ? error.message() : std::strerror(errno)));
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (std::ranges::any_of(kNamesOfRuns, [&](const char* pattern) { return os::matches_glob(name, pattern); })) {
      throw base::usage_error(fmt::format(
          "{} holds earlier runs, such as {}; name another folder with --keep, or move those away", folder, name));
    }
  }
}

}  // namespace opscope::tune
