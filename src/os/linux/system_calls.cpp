#include "os/posix/system_calls.h"

#include <fcntl.h>
#include <linux/falloc.h>
#include <sys/prctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "os/linux/newer_constants.h"
#include "os/process.h"

namespace opscope::os {

const int64_t kResidentUnitBytes = 1024;

std::string own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

void punch_hole(int file, off_t offset, off_t bytes) {
  fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

int open_unnamed_in(const std::string& folder, mode_t mode) {
  return access("/proc/self/fd", X_OK) == 0 ? open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode) : -1;
}

bool give_name(int unnamed_file, const char* path) {
  const std::string link = "/proc/self/fd/" + std::to_string(unnamed_file);
  return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

std::string read_attribute(int file, const char* name) {
  std::string value(256, '\0');
  value.resize(static_cast<size_t>(std::max<ssize_t>(fgetxattr(file, name, value.data(), value.size()), 0)));
  return value;
}

void write_attribute(int file, const char* name, std::string_view value) {
  fsetxattr(file, name, value.data(), value.size(), 0);
}

int take_signal(const sigset_t& signals, std::optional<int64_t> at_most_ns) {
  if (!at_most_ns) return sigwaitinfo(&signals, nullptr);
  const timespec patience{*at_most_ns / 1'000'000'000, *at_most_ns % 1'000'000'000};
  return sigtimedwait(&signals, nullptr, &patience);
}

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void set_process_name(const char* name) { prctl(PR_SET_NAME, name); }

}  // namespace opscope::os
