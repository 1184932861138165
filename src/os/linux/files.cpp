#include "os/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "os/output_file.h"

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

bool create_private_folder(const std::filesystem::path& path) {
  std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
  if (mkdir(path.c_str(), 0700) == 0) return true;
  if (errno != EEXIST) throw base::system_failure("cannot create " + path.string() + ": " + std::strerror(errno));
  return false;
}

void create_private_file(const std::filesystem::path& path, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const int error = file < 0 ? errno : write_all(file, bytes);
  if (file >= 0) close(file);
  if (error != 0) throw base::system_failure("cannot write " + path.string() + ": " + std::strerror(error));
}

}  // namespace opscope::os
