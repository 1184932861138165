#include "os/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "os/posix/system_calls.h"

namespace opscope::os {

bool matches_glob(const std::string& text, const std::string& pattern) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

bool is_executable_file(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && access(path.c_str(), X_OK) == 0;
}

bool can_create_files_in(const std::filesystem::path& folder) {
  return access((folder / ".").c_str(), W_OK | X_OK) == 0;
}

std::optional<size_t> size_if_regular(std::FILE* file) {
  struct stat info {};
  if (fstat(fileno(file), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return static_cast<size_t>(info.st_size);
}

void read_at(std::FILE* file, size_t offset, std::span<uint8_t> out) {
  while (!out.empty()) {
    const ssize_t count = pread(fileno(file), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0)
      throw base::system_failure(count == 0 ? "it became shorter while it was read" : std::strerror(errno));
    out = out.subspan(static_cast<size_t>(count));
    offset += static_cast<size_t>(count);
  }
}

bool is_replaced(std::FILE* file, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(fileno(file), &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         (opened.st_dev != named.st_dev || opened.st_ino != named.st_ino);
}

void discard(std::FILE* file, size_t from_offset, size_t until_offset) {
  punch_hole(fileno(file), static_cast<off_t>(from_offset), static_cast<off_t>(until_offset - from_offset));
}

std::FILE* open_unnamed_file() {
  std::error_code missing;
  std::string name = std::filesystem::temp_directory_path(missing) / "opscope-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) return nullptr;
  unlink(name.c_str());
  return fdopen(file, "w+b");
}

bool create_private_folder(const std::filesystem::path& path) {
  std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
  if (mkdir(path.c_str(), 0700) == 0) return true;
  if (errno != EEXIST) throw base::system_failure("cannot create " + path.string() + ": " + std::strerror(errno));
  return false;
}

TemporaryDirectory::TemporaryDirectory() : path_((std::filesystem::temp_directory_path() / "opscope-XXXXXX").string()) {
  if (!mkdtemp(path_.data()))
    throw base::system_failure("cannot create " + path_ + ": " + std::strerror(errno) + "; set TMPDIR");
}

}  // namespace opscope::os
