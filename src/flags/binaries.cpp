#include "flags/binaries.h"

#include <algorithm>
#include <deque>
#include <filesystem>

#include "base/text.h"
#include "os/conventions.h"
#include "os/executable.h"

namespace opscope::flags {
namespace {

namespace fs = std::filesystem;

// `ggml-cpu.so` for libggml-cpu.so, so that it begins as ggml-cpu.dll does.
std::string without_lib(const std::string& file_name) { return file_name.substr(file_name.starts_with("lib") ? 3 : 0); }

std::optional<fs::path> find_in(const Words& folders, const std::string& name) {
  std::error_code missing;
  for (const std::string& folder : folders) {
    if (fs::is_regular_file(fs::path(folder) / name, missing)) return fs::canonical(fs::path(folder) / name, missing);
  }
  return std::nullopt;
}

// Backends are opened by name at run time: beside the program or ggml, or in a folder of their own under a `ggml`.
std::vector<fs::path> backends_near(const fs::path& folder) {
  std::vector<fs::path> found;
  const auto take = [&](const fs::directory_entry& entry) {
    std::error_code dangling;
    const std::string name = without_lib(entry.path().filename().string());
    if (name.starts_with("ggml") && name.ends_with(os::kLibrarySuffix) && entry.is_regular_file(dangling))
      found.push_back(fs::canonical(entry.path(), dangling));
  };
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) take(entry);
  const fs::path own = folder / "ggml";
  if (fs::exists(own / "CMakeLists.txt", missing)) return found;
  for (const auto& entry :
       fs::recursive_directory_iterator(own, fs::directory_options::skip_permission_denied, missing))
    take(entry);
  return found;
}

bool is_vendor_library(std::string_view name) {
  constexpr std::array kLarge = {"cu", "nccl", "roc", "hip", "mkl", "LLVM", "icu", "dnnl"};
  return std::ranges::any_of(kLarge, [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

std::optional<std::set<std::string>> names_in_binaries(const std::string& program, const Words& names,
                                                       const Variables& environment) try {
  const auto folders_in = [&](const std::string& variable) {
    return environment.contains(variable) ? split(environment.at(variable), os::kListSeparator) : Words();
  };
  const Words places = base::file_name_of(program) == program ? folders_in("PATH") : Words{""};
  auto path = find_in(places, program);
  if (!path) path = find_in(places, program + std::string(os::kProgramSuffix));
  if (!path) return std::nullopt;

  // Every copy of ggml holds this, so without it the flags are read somewhere that cannot be seen from here.
  const std::string sign_of_ggml = "GGML_ASSERT";
  std::set<std::string> missing = {sign_of_ggml};
  for (const std::string& name : names) missing.insert(name + '\0');
  Words folders = folders_in(os::kLibraryPathVariable);
  const Words system_folders = {"/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
                                "/usr/lib64", "/usr/lib"};
  std::deque<fs::path> queue = {*path};
  const auto enqueue = [&](const std::optional<fs::path>& file) {
    if (file && std::ranges::count(queue, *file) == 0) queue.push_back(*file);
  };
  for (size_t next = 0; next < queue.size() && !missing.empty(); ++next) {
    const fs::path& file = queue[next];
    const os::Executable binary = os::read_executable(file);
    for (const std::string_view constants : binary.constants)
      std::erase_if(missing, [&](const std::string& name) { return base::contains(constants, name); });
    folders.insert(folders.end(), binary.library_folders.begin(), binary.library_folders.end());
    for (const std::string& name : binary.needed_libraries) {
      if (is_vendor_library(without_lib(name))) continue;
      const auto own = find_in(folders, name);
      const auto library = own ? own : find_in(system_folders, name);
      if (!library && without_lib(name).starts_with("ggml")) return std::nullopt;
      enqueue(library);
    }
    if (!without_lib(file.filename().string()).starts_with("ggml.")) continue;
    for (const fs::path& folder : {file.parent_path(), path->parent_path()}) {
      for (const fs::path& backend : backends_near(folder)) enqueue(backend);
    }
    for (const std::string& backend : folders_in("GGML_BACKEND_PATH")) enqueue(find_in({""}, backend));
  }
  if (missing.contains(sign_of_ggml)) return std::nullopt;
  std::set<std::string> found;
  for (const std::string& name : names) {
    if (!missing.contains(name + '\0')) found.insert(name);
  }
  return found;
} catch (const fs::filesystem_error&) {
  // On Windows, a name from a script in an old code page is no path at all.
  return std::nullopt;
}

}  // namespace opscope::flags
