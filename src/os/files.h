// Questions about files and names, and files that only their owner may read.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace opscope::os {

// As a shell matches: `*`, `?` and `[...]`, against the whole text.
bool matches_glob(const std::string& text, const std::string& pattern);

bool is_executable_file(const std::string& path);
// If not, errno says why.
bool can_create_files_in(const std::filesystem::path& folder);

// Nothing for a pipe, a device or a folder.
std::optional<size_t> size_if_regular(std::FILE* file);
// Fills `out` or throws. It leaves the file's own position alone.
void read_at(std::FILE* file, size_t offset, std::span<uint8_t> out);
// Whether the path now names another file. One that has only been deleted is not replaced.
bool is_replaced(std::FILE* file, const std::string& path);
// Gives that part's room back to the disk, where the file system can. The file keeps its size.
void discard(std::FILE* file, size_t from_offset, size_t until_offset);
// In the folder for temporary files, to write and read. It is gone once closed. If it is null, errno says why.
std::FILE* open_unnamed_file();

// These create only what does not exist. The first returns false if there is such a folder already.
bool create_private_folder(const std::filesystem::path& path);
void create_private_file(const std::filesystem::path& path, std::string_view bytes);

// A directory of this user's own that is removed again.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace opscope::os
