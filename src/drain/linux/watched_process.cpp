#include "drain/watched_process.h"

#include <dirent.h>
#include <sched.h>
#include <sys/resource.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <map>

#include "drain/linux/small_file.h"
#include "drain/tick_clock.h"

namespace opscope::drain {
namespace {

constexpr size_t kMaxStatusBytes = 16 << 10;

capture::Usage own_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto to_us = [](timeval time) { return static_cast<uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec); };
  return {to_us(usage.ru_utime) + to_us(usage.ru_stime), static_cast<uint64_t>(usage.ru_minflt),
          static_cast<uint64_t>(usage.ru_majflt), static_cast<uint64_t>(usage.ru_nivcsw),
          static_cast<uint64_t>(usage.ru_maxrss)};
}

uint64_t number_after(const std::string& status, std::string_view label) {
  const size_t at = status.find(label);
  return at == std::string::npos ? 0 : std::strtoull(status.c_str() + at + label.size(), nullptr, 10);
}

// Fields are numbered as in proc(5). The second is the program's name in brackets, which may hold anything.
uint64_t stat_field(const std::string& stat, int number) {
  size_t at = stat.rfind(')');
  for (int field = 2; field < number && at != std::string::npos; ++field) at = stat.find(' ', at + 1);
  return at == std::string::npos ? 0 : std::strtoull(stat.c_str() + at, nullptr, 10);
}

// Since the machine started, with the time that a hypervisor gave to others. 0 where the system does not say.
int64_t busy_us_of_cores(const cpu_set_t& cores) {
  constexpr size_t kMaxCoreLinesBytes = 128 << 10;
  constexpr int kTimeFields = 8;
  constexpr int kIdleField = 3;
  constexpr int kDiskWaitField = 4;
  const std::string stat = read_small_file("/proc/stat", kMaxCoreLinesBytes);
  int64_t ticks = 0;
  for (size_t line = stat.find("\ncpu"); line != std::string::npos; line = stat.find("\ncpu", line + 1)) {
    char* rest = nullptr;
    const unsigned long core = std::strtoul(stat.c_str() + line + 4, &rest, 10);
    for (int field = 0; field < kTimeFields && core < CPU_SETSIZE && CPU_ISSET(core, &cores); ++field) {
      const int64_t spent = std::strtol(rest, &rest, 10);
      ticks += field == kIdleField || field == kDiskWaitField ? 0 : spent;
    }
  }
  return ticks * (1'000'000 / sysconf(_SC_CLK_TCK));
}

class LinuxProcess final : public WatchedProcess {
 public:
  explicit LinuxProcess(pid_t pid) : pid_(pid), folder_("/proc/" + std::to_string(pid)), began_ns_(monotonic_ns()) {}

  bool is_gone() const override { return kill(pid_, 0) != 0 && errno == ESRCH; }
  std::optional<capture::Usage> read_usage(bool is_last) override;

 private:
  void count_preemptions();
  void count_others(uint64_t own_cpu_us);

  pid_t pid_;
  std::string folder_;
  int64_t began_ns_;
  int64_t next_read_ns_ = 0;
  // The kernel shows other processes these only by thread, and forgets a thread that has ended.
  std::map<std::string, uint64_t> preemptions_by_thread_;
  uint64_t preemptions_ = 0;
  std::optional<int64_t> first_others_us_;
  uint64_t others_us_ = 0;
  int64_t next_count_ns_ = 0;
};

std::optional<capture::Usage> LinuxProcess::read_usage(bool is_last) {
  if (pid_ == getpid()) return own_usage();
  const int64_t start_ns = monotonic_ns();
  if (!is_last && start_ns < next_read_ns_) return std::nullopt;
  // Where the program uses every core, it waits while this runs. So the readings thin out as it ages.
  constexpr int64_t kLongestPauseNs = 2'000'000'000;
  constexpr int64_t kAgeOverPause = 32;
  next_read_ns_ = start_ns + std::min((start_ns - began_ns_) / kAgeOverPause, kLongestPauseNs);
  clockid_t cpu_clock = 0;
  timespec cpu{};
  if (clock_getcpuclockid(pid_, &cpu_clock) != 0 || clock_gettime(cpu_clock, &cpu) != 0) return std::nullopt;
  const std::string stat = read_small_file(folder_ + "/stat", kMaxStatusBytes);
  const uint64_t peak_resident_kib = number_after(read_small_file(folder_ + "/status", kMaxStatusBytes), "VmHWM:");
  if (stat.empty() || peak_resident_kib == 0) return std::nullopt;
  const auto cpu_us = static_cast<uint64_t>(cpu.tv_sec * 1'000'000 + cpu.tv_nsec / 1000);
  const bool counts = is_last || start_ns >= next_count_ns_;
  if (counts) {
    count_preemptions();
    count_others(cpu_us);
    // A server has dozens of threads, so this is held to a five-hundredth of one core.
    const int64_t end_ns = monotonic_ns();
    next_count_ns_ = end_ns + std::min(500 * (end_ns - start_ns), kLongestPauseNs);
  }
  constexpr int kMinorFaultsField = 10;
  constexpr int kMajorFaultsField = 12;
  return capture::Usage{cpu_us,
                        stat_field(stat, kMinorFaultsField),
                        stat_field(stat, kMajorFaultsField),
                        preemptions_,
                        peak_resident_kib,
                        counts && first_others_us_,
                        others_us_};
}

void LinuxProcess::count_preemptions() {
  DIR* threads = opendir((folder_ + "/task").c_str());
  if (!threads) return;
  std::map<std::string, uint64_t> counts;
  while (const dirent* thread = readdir(threads)) {
    if (thread->d_name[0] == '.') continue;
    const std::string status = read_small_file(folder_ + "/task/" + thread->d_name + "/status", kMaxStatusBytes);
    const uint64_t before = preemptions_by_thread_[thread->d_name];
    const uint64_t now = std::max(number_after(status, "nonvoluntary_ctxt_switches:"), before);
    preemptions_ += now - before;
    counts[thread->d_name] = now;
  }
  closedir(threads);
  preemptions_by_thread_ = std::move(counts);
}

void LinuxProcess::count_others(uint64_t own_cpu_us) {
  cpu_set_t cores;
  const int64_t busy_us = sched_getaffinity(pid_, sizeof cores, &cores) == 0 ? busy_us_of_cores(cores) : 0;
  if (busy_us == 0) return;
  const int64_t others_us = busy_us - static_cast<int64_t>(own_cpu_us);
  first_others_us_ = first_others_us_.value_or(others_us);
  others_us_ = std::max(others_us_, static_cast<uint64_t>(std::max<int64_t>(others_us - *first_others_us_, 0)));
}

}  // namespace

std::unique_ptr<WatchedProcess> watch_process(uint32_t pid) {
  return std::make_unique<LinuxProcess>(static_cast<pid_t>(pid));
}

}  // namespace opscope::drain
