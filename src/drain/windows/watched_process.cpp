#include "drain/watched_process.h"

#include "os/windows/handle.h"

#include <psapi.h>

#include <algorithm>

namespace opscope::drain {
namespace {

int64_t microseconds_in(FILETIME time) { return (int64_t{time.dwHighDateTime} << 32 | time.dwLowDateTime) / 10; }

// Windows counts no preemptions, and does not say which page faults went to the disk.
class WindowsProcess final : public WatchedProcess {
 public:
  explicit WindowsProcess(uint32_t pid)
      : process_(os::own(OpenProcess(SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid))),
        was_gone_(!process_ && GetLastError() == ERROR_INVALID_PARAMETER) {}

  bool is_gone() const override { return was_gone_ || WaitForSingleObject(process_.get(), 0) == WAIT_OBJECT_0; }

  std::optional<capture::Usage> read_usage(bool /*is_last*/) override {
    FILETIME unused{};
    FILETIME in_kernel{};
    FILETIME in_program{};
    PROCESS_MEMORY_COUNTERS memory{};
    if (is_gone() || !GetProcessTimes(process_.get(), &unused, &unused, &in_kernel, &in_program) ||
        !GetProcessMemoryInfo(process_.get(), &memory, sizeof memory))
      return std::nullopt;
    const int64_t cpu_us = microseconds_in(in_kernel) + microseconds_in(in_program);
    const bool knows_others = count_others(cpu_us);
    return capture::Usage{
        static_cast<uint64_t>(cpu_us),    memory.PageFaultCount, 0, 0, memory.PeakWorkingSetSize / 1024, knows_others,
        static_cast<uint64_t>(others_us_)};
  }

 private:
  // The system's times are those of all processors, so they say nothing of a process that may use only some.
  bool count_others(int64_t own_cpu_us) {
    DWORD_PTR allowed = 0;
    DWORD_PTR all = 0;
    FILETIME idle{};
    FILETIME in_kernel_or_idle{};
    FILETIME in_programs{};
    if (!GetProcessAffinityMask(process_.get(), &allowed, &all) || allowed != all ||
        !GetSystemTimes(&idle, &in_kernel_or_idle, &in_programs))
      return false;
    const int64_t total_us =
        microseconds_in(in_kernel_or_idle) - microseconds_in(idle) + microseconds_in(in_programs) - own_cpu_us;
    first_others_us_ = first_others_us_.value_or(total_us);
    others_us_ = std::max(others_us_, total_us - *first_others_us_);
    return true;
  }

  os::Handle process_;  // which also keeps its id from being given to another
  bool was_gone_;
  std::optional<int64_t> first_others_us_;
  int64_t others_us_ = 0;
};

}  // namespace

std::unique_ptr<WatchedProcess> watch_process(uint32_t pid) { return std::make_unique<WindowsProcess>(pid); }

}  // namespace opscope::drain
