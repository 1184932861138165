#include "os/posix/system_calls.h"

#include <fcntl.h>
#include <mach-o/dyld.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <filesystem>
#include <thread>

#include "os/process.h"

// As in <sys/xattr.h>, which Zig's copy of the system's headers lacks.
extern "C" ssize_t fgetxattr(int file, const char* name, void* value, size_t bytes, uint32_t position, int options);
extern "C" int fsetxattr(int file, const char* name, const void* value, size_t bytes, uint32_t position, int options);

namespace opscope::os {

const int64_t kResidentUnitBytes = 1;

std::string own_program() {
  std::array<char, PATH_MAX> path{};
  auto size = static_cast<uint32_t>(path.size());
  _NSGetExecutablePath(path.data(), &size);
  return std::filesystem::canonical(path.data());
}

void punch_hole(int file, off_t offset, off_t bytes) {
  // The hole must begin and end at the edges of blocks.
  constexpr off_t kBlockBytes = 4096;
  const off_t first = (offset + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  fpunchhole_t hole{0, 0, first, (offset + bytes) / kBlockBytes * kBlockBytes - first};
  if (hole.fp_length > 0) fcntl(file, F_PUNCHHOLE, &hole);
}

int open_unnamed_in(const std::string& /*folder*/, mode_t /*mode*/) { return -1; }

bool give_name(int /*unnamed_file*/, const char* /*path*/) { return false; }

std::string read_attribute(int file, const char* name) {
  std::string value(256, '\0');
  value.resize(static_cast<size_t>(std::max<ssize_t>(fgetxattr(file, name, value.data(), value.size(), 0, 0), 0)));
  return value;
}

void write_attribute(int file, const char* name, std::string_view value) {
  fsetxattr(file, name, value.data(), value.size(), 0, 0);
}

// macOS has no sigtimedwait.
int take_signal(const sigset_t& signals, std::optional<int64_t> at_most_ns) {
  using Clock = std::chrono::steady_clock;
  const auto is_pending = [&] {
    sigset_t pending;
    sigpending(&pending);
    return (pending & signals) != 0;
  };
  for (const auto start = Clock::now(); at_most_ns && !is_pending();) {
    if (Clock::now() - start >= std::chrono::nanoseconds(*at_most_ns)) return -1;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  int number = -1;
  sigwait(&signals, &number);
  return number;
}

void end_with_parent() {}

void set_process_name(const char* /*name*/) {}

}  // namespace opscope::os
