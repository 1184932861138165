#include "drain/machine_facts.h"

#include <sched.h>

#include <cstdlib>

#include "capture/chunk_records.h"
#include "drain/linux/small_file.h"

namespace opscope::drain {
namespace {

std::string cpu_name() {
  const std::string text = read_small_file("/proc/cpuinfo", 1024);
  const size_t colon = text.find(": ", text.find("model name"));
  return colon == std::string::npos ? "" : text.substr(colon + 2, text.find('\n', colon) - colon - 2);
}

// A container's quota counts as well as the affinity mask.
long usable_cores(pid_t pid) {
  cpu_set_t allowed;
  const bool has_mask =
      sched_getaffinity(pid, sizeof allowed, &allowed) == 0 || sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  long cores = has_mask ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  const std::string quota = read_small_file("/sys/fs/cgroup/cpu.max", 64);
  char* rest = nullptr;
  const long quota_us = std::strtol(quota.c_str(), &rest, 10);
  const long period_us = std::strtol(rest, nullptr, 10);
  if (quota_us > 0 && period_us > 0) cores = std::min(cores, (quota_us + period_us - 1) / period_us);
  return cores;
}

long long usable_memory_bytes() {
  const long long installed = static_cast<long long>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const long long limit = std::strtoll(read_small_file("/sys/fs/cgroup/memory.max", 64).c_str(), nullptr, 10);
  return limit > 0 ? std::min(limit, installed) : installed;
}

}  // namespace

std::vector<std::pair<std::string_view, std::string>> describe_machine(uint32_t pid) {
  namespace property = capture::property;
  return {
      {property::kCpu, cpu_name()},
      {property::kCores, std::to_string(usable_cores(static_cast<pid_t>(pid)))},
      {property::kMemoryBytes, std::to_string(usable_memory_bytes())},
  };
}

}  // namespace opscope::drain
