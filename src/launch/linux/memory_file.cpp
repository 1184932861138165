#include "launch/linux/memory_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "launch/linux/chunk_list.h"
#include "os/linux/newer_constants.h"
#include "os/output_file.h"

namespace opscope::launch {
namespace {

bool set_lock(int file, int16_t type) {
  struct flock lock {};
  lock.l_type = type;
  return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

}  // namespace

MemoryFile::MemoryFile(pid_t pid, BorrowedThread& thread, const std::string& name)
    : pid_(pid), thread_(thread), system_call_(find_in_c_library(pid, mappings_of(pid), "syscall")) {
  if (std::error_code missing; !std::filesystem::exists(proc_path(pid, "root/proc/uptime"), missing))
    throw base::system_failure("it sees neither opscope's files nor a /proc; mount one in its container");
  descriptor_ = static_cast<int>(thread.call(system_call_, SYS_memfd_create, thread.push(name), MFD_CLOEXEC));
  if (descriptor_ < 0)
    throw base::system_failure("it cannot see opscope's files, and may not make one in memory; run opscope beside it");
}

MemoryFile::~MemoryFile() {
  try {
    thread_.call(system_call_, SYS_close, static_cast<uint64_t>(descriptor_));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the process has ended
  }
}

// The loader knows a library by its path for good, so this must be a spelling that the program itself will not use.
std::string MemoryFile::path_inside() const { return "/proc/self/fd/../fd/" + std::to_string(descriptor_); }

std::string MemoryFile::path_outside() const { return proc_path(pid_, "fd/" + std::to_string(descriptor_)); }

std::optional<std::string> MemoryFile::find(pid_t pid, const std::string& name) {
  std::error_code error;
  for (const auto& link : std::filesystem::directory_iterator(proc_path(pid, "fd"), error)) {
    if (std::filesystem::read_symlink(link, error) == "/memfd:" + name + " (deleted)") return link.path();
  }
  return std::nullopt;
}

CaptureRelay::CaptureRelay(const std::string& memory_path, const std::string& capture_path)
    : from_(open(memory_path.c_str(), O_RDWR | O_CLOEXEC)),
      to_(open(capture_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)) {
  if (from_ >= 0 && to_ >= 0 && set_lock(from_, F_WRLCK)) return;
  const std::string cause = std::strerror(errno);
  close(from_);
  close(to_);
  throw base::system_failure("cannot take the capture out of its container: " + cause);
}

CaptureRelay::~CaptureRelay() {
  close(from_);
  close(to_);
}

int CaptureRelay::move_new_bytes() {
  const std::vector<uint8_t> bytes = read_from(from_, offset_);
  if (bytes.empty()) return error_;
  if (error_ == 0) error_ = os::write_all(to_, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  offset_ += bytes.size();
  fallocate(from_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(offset_));
  return error_;
}

void CaptureRelay::unlock() const { set_lock(from_, F_UNLCK); }

}  // namespace opscope::launch
