#include "drain/linux/capture_output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "capture/chunk.h"
#include "drain/linux/small_file.h"

namespace opscope::drain {
namespace {

constexpr int kLowestOwnDescriptor = 200;

bool holds_something_else(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return false;
  return !capture::kMagic.starts_with(read_small_file(path, capture::kMagic.size()));
}

bool is_deleted(int file) {
  struct stat info {};
  return fstat(file, &info) == 0 && S_ISREG(info.st_mode) && info.st_nlink == 0;
}

int write_all(int file, capture::Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
    if (written == 0) return EIO;
    if (written < 0 && errno != EINTR) return errno;
  }
  return 0;
}

}  // namespace

CaptureOutput::CaptureOutput(std::string path, mode_t mode, bool may_be_replaced)
    : path_(std::move(path)), mode_(mode), may_be_replaced_(may_be_replaced) {}

bool CaptureOutput::is_still_open() const {
  struct stat info {};
  return file_ >= 0 && fstat(file_, &info) == 0 && info.st_dev == opened_.st_dev && info.st_ino == opened_.st_ino;
}

bool CaptureOutput::is_replaced() const {
  struct stat info {};
  return opened_.st_ino != 0 && stat(path_.c_str(), &info) == 0 &&
         (info.st_dev != opened_.st_dev || info.st_ino != opened_.st_ino);
}

void CaptureOutput::accept_last_replacement() {
  may_be_replaced_ = true;
  close();
  open();
  may_be_replaced_ = false;
}

int CaptureOutput::open() {
  if (is_still_open()) return 0;
  if (holds_something_else(path_)) return EEXIST;
  if (!may_be_replaced_ && is_replaced()) return ESTALE;
  // O_NONBLOCK, because opening a pipe that nobody reads would wait for ever.
  file_ = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, mode_);
  if (file_ < 0) return errno;
  if (const int high = fcntl(file_, F_DUPFD_CLOEXEC, kLowestOwnDescriptor); high >= 0)
    ::close(std::exchange(file_, high));
  return fstat(file_, &opened_) == 0 ? 0 : errno;
}

void CaptureOutput::close() {
  if (is_still_open()) ::close(file_);
  file_ = -1;
}

// One write with O_APPEND keeps the chunks of several writers apart.
int CaptureOutput::append(capture::Bytes bytes) {
  constexpr int kAttempts = 8;
  int error = bytes.empty() ? ENOMEM : EBADF;
  for (int attempt = 0; attempt < kAttempts && error == EBADF; ++attempt) {
    if ((error = open()) != 0) continue;
    if (may_be_replaced_) flock(file_, LOCK_SH);
    // A file in memory never had a name.
    const bool is_stale = opened_.st_nlink > 0 && is_deleted(file_);
    error = is_stale ? EBADF : write_all(file_, bytes);
    if (may_be_replaced_) flock(file_, LOCK_UN);
    if (is_stale) close();
  }
  return error;
}

bool CaptureOutput::is_locked() {
  if (const int error = open(); error != 0) return error == EMFILE || error == ENFILE;
  struct flock lock {};
  lock.l_type = F_RDLCK;
  return fcntl(file_, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

std::string CaptureOutput::explain(int error) const {
  const char* cause = error == EEXIST   ? "it is not a capture"
                      : error == ESTALE ? "another capture has taken its place"
                                        : std::strerror(error);
  return "cannot write " + path_ + " (" + cause + "); recording stops here and the program runs on";
}

}  // namespace opscope::drain
