#include "os/descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace opscope::os {

int open_to_read(const std::string& path) { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

int open_to_append(const std::string& path, Appending how) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | (how.must_be_new ? O_EXCL : 0),
              how.is_private ? 0600 : 0666);
}

void close_file(int file) { close(file); }

bool is_pipe_or_terminal(int file) {
  struct stat info {};
  return fstat(file, &info) == 0 && (S_ISFIFO(info.st_mode) || isatty(file));
}

int64_t size_of(int file) {
  struct stat info {};
  fstat(file, &info);
  return info.st_size;
}

std::string read_start(int file, size_t bytes) {
  std::string start(bytes, '\0');
  start.resize(static_cast<size_t>(std::max<ssize_t>(pread(file, start.data(), start.size(), 0), 0)));
  return start;
}

int write_all(int file, std::string_view bytes) {
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
    if (written <= 0) error = written == 0 ? EIO : errno == EINTR ? 0 : errno;
  }
  return error;
}

bool is_out_of_space(int error) { return error == ENOSPC || error == EDQUOT || error == EFBIG; }

}  // namespace opscope::os
