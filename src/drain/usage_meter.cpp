#include "drain/usage_meter.h"

#include <dirent.h>
#include <sys/resource.h>

#include <cstdlib>
#include <ctime>

#include "drain/small_file.h"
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

}  // namespace

UsageMeter::UsageMeter(pid_t pid) : pid_(pid), folder_("/proc/" + std::to_string(pid)) {}

std::optional<capture::Usage> UsageMeter::read(bool is_last) {
  if (pid_ == getpid()) return own_usage();
  clockid_t cpu_clock = 0;
  timespec cpu{};
  if (clock_getcpuclockid(pid_, &cpu_clock) != 0 || clock_gettime(cpu_clock, &cpu) != 0) return std::nullopt;
  const std::string stat = read_small_file(folder_ + "/stat", kMaxStatusBytes);
  const uint64_t peak_resident_kib = number_after(read_small_file(folder_ + "/status", kMaxStatusBytes), "VmHWM:");
  if (stat.empty() || peak_resident_kib == 0) return std::nullopt;
  if (is_last || monotonic_ns() >= next_count_ns_) count_preemptions();
  constexpr int kMinorFaultsField = 10;
  constexpr int kMajorFaultsField = 12;
  return capture::Usage{static_cast<uint64_t>(cpu.tv_sec * 1'000'000 + cpu.tv_nsec / 1000),
                        stat_field(stat, kMinorFaultsField), stat_field(stat, kMajorFaultsField), preemptions_,
                        peak_resident_kib};
}

void UsageMeter::count_preemptions() {
  const int64_t start_ns = monotonic_ns();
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
  // A server has dozens of threads, so this is held to a thousandth of one core.
  constexpr int64_t kLongestPauseNs = 1'000'000'000;
  const int64_t end_ns = monotonic_ns();
  next_count_ns_ = end_ns + std::min(1000 * (end_ns - start_ns), kLongestPauseNs);
}

}  // namespace opscope::drain
