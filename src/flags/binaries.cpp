#include "flags/binaries.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>

namespace opscope::flags {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxTableBytes = uint64_t{64} << 20;
constexpr uint64_t kBlockBytes = uint64_t{1} << 20;
constexpr uint64_t kLongestName = 256;

// A 64-bit ELF file's libraries and constant data. GPU code, which may take gigabytes, is in other sections.
class Binary {
 public:
  explicit Binary(const fs::path& path) : file_(path, std::ios::binary) {
    const auto header = table<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr));
    if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
        header[0].e_ident[EI_CLASS] != ELFCLASS64)
      return;
    const auto sections = table<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
    const auto string_at = [&](size_t section, uint64_t offset) {
      if (section >= sections.size()) return std::string();
      const std::string text = bytes(sections[section].sh_offset + offset, 4096);
      return text.substr(0, text.find('\0'));
    };
    for (const Elf64_Shdr& section : sections) {
      if (string_at(header[0].e_shstrndx, section.sh_name).starts_with(".rodata")) constants.push_back(section);
      if (section.sh_type != SHT_DYNAMIC) continue;
      for (const Elf64_Dyn& entry : table<Elf64_Dyn>(section.sh_offset, section.sh_size)) {
        if (entry.d_tag == DT_NEEDED) needed.push_back(string_at(section.sh_link, entry.d_un.d_val));
        if (entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH) continue;
        for (std::string folder : split(string_at(section.sh_link, entry.d_un.d_val), ':')) {
          for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
            if (folder.starts_with(origin)) folder.replace(0, origin.size(), path.parent_path().string());
          }
          folders.push_back(folder);
        }
      }
    }
  }

  // Removes those that it holds.
  void strike_out(std::set<std::string>& names) {
    for (const Elf64_Shdr& section : constants) {
      for (uint64_t at = 0; at < section.sh_size && !names.empty(); at += kBlockBytes) {
        const std::string block =
            bytes(section.sh_offset + at, std::min(section.sh_size - at, kBlockBytes + kLongestName));
        if (block.empty()) break;
        std::erase_if(names, [&](const std::string& name) { return block.find(name) != std::string::npos; });
      }
    }
  }

  std::vector<Elf64_Shdr> constants;
  Words needed;
  Words folders;

 private:
  std::string bytes(uint64_t offset, uint64_t size) {
    std::string block(std::min(size, kMaxTableBytes), '\0');
    file_.clear();
    file_.seekg(static_cast<std::streamoff>(offset));
    file_.read(block.data(), static_cast<std::streamsize>(block.size()));
    block.resize(static_cast<size_t>(file_.gcount()));
    return block;
  }
  template <class T>
  std::vector<T> table(uint64_t offset, uint64_t size) {
    const std::string block = bytes(offset, size);
    std::vector<T> rows(block.size() / sizeof(T));
    if (!rows.empty()) std::memcpy(rows.data(), block.data(), rows.size() * sizeof(T));
    return rows;
  }

  std::ifstream file_;
};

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
    const std::string name = entry.path().filename();
    if (name.starts_with("libggml") && name.ends_with(".so") && entry.is_regular_file(dangling))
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
  constexpr std::array kLarge = {"libcu", "libnccl", "libroc", "libhip", "libmkl", "libLLVM", "libicu", "libdnnl"};
  return std::ranges::any_of(kLarge, [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

std::optional<std::set<std::string>> names_in_binaries(const std::string& program, const Words& names,
                                                       const Variables& environment) {
  const auto folders_in = [&](const std::string& variable) {
    return environment.contains(variable) ? split(environment.at(variable), ':') : Words();
  };
  const auto path = find_in(program.find('/') == std::string::npos ? folders_in("PATH") : Words{""}, program);
  if (!path) return std::nullopt;

  // Every copy of ggml holds this, so without it the flags are read somewhere that cannot be seen from here.
  const std::string sign_of_ggml = "GGML_ASSERT";
  std::set<std::string> missing = {sign_of_ggml};
  for (const std::string& name : names) missing.insert(name + '\0');
  Words folders = folders_in("LD_LIBRARY_PATH");
  const Words system_folders = {"/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu",
                                "/usr/lib64", "/usr/lib"};
  std::deque<fs::path> queue = {*path};
  const auto enqueue = [&](const std::optional<fs::path>& file) {
    if (file && std::ranges::count(queue, *file) == 0) queue.push_back(*file);
  };
  for (size_t next = 0; next < queue.size() && !missing.empty(); ++next) {
    const fs::path& file = queue[next];
    Binary binary(file);
    binary.strike_out(missing);
    folders.insert(folders.end(), binary.folders.begin(), binary.folders.end());
    for (const std::string& name : binary.needed) {
      if (is_vendor_library(name)) continue;
      const auto own = find_in(folders, name);
      const auto library = own ? own : find_in(system_folders, name);
      if (!library && name.starts_with("libggml")) return std::nullopt;
      enqueue(library);
    }
    if (!file.filename().string().starts_with("libggml.")) continue;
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
}

}  // namespace opscope::flags
