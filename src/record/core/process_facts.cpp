#include "record/core/process_facts.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "capture/chunk_records.h"
#include "capture/redact.h"

namespace opscope::record {
namespace {

constexpr size_t kMaxListed = 256;

std::string read_file(const char* path, size_t max_bytes) {
  std::string text(max_bytes, '\0');
  size_t size = 0;
  if (const int file = open(path, O_RDONLY | O_CLOEXEC); file >= 0) {
    for (ssize_t got = 0; (got = read(file, text.data() + size, max_bytes - size)) > 0;)
      size += static_cast<size_t>(got);
    close(file);
  }
  text.resize(size);
  return text;
}

std::vector<std::string> command_line() {
  const std::string text = read_file("/proc/self/cmdline", size_t{256} << 10);
  std::vector<std::string> arguments;
  for (size_t at = 0; at < text.size() && arguments.size() < kMaxListed; at += arguments.back().size() + 1) {
    arguments.emplace_back(text.c_str() + at);
  }
  return arguments;
}

std::string cpu_name() {
  const std::string text = read_file("/proc/cpuinfo", 1024);
  const size_t colon = text.find(": ", text.find("model name"));
  return colon == std::string::npos ? "" : text.substr(colon + 2, text.find('\n', colon) - colon - 2);
}

// A container's quota counts as well as the affinity mask.
long usable_cores() {
  cpu_set_t allowed;
  long cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  const std::string quota = read_file("/sys/fs/cgroup/cpu.max", 64);
  char* rest = nullptr;
  const long quota_us = std::strtol(quota.c_str(), &rest, 10);
  const long period_us = std::strtol(rest, nullptr, 10);
  if (quota_us > 0 && period_us > 0) cores = std::min(cores, (quota_us + period_us - 1) / period_us);
  return cores;
}

long long usable_memory_bytes() {
  const long long installed = static_cast<long long>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const long long limit = std::strtoll(read_file("/sys/fs/cgroup/memory.max", 64).c_str(), nullptr, 10);
  return limit > 0 ? std::min(limit, installed) : installed;
}

}  // namespace

std::vector<std::pair<std::string_view, std::string>> describe_process() {
  namespace property = capture::property;
  std::vector<std::pair<std::string_view, std::string>> facts = {
      {property::kVersion, OPSCOPE_VERSION},
      {property::kCpu, cpu_name()},
      {property::kCores, std::to_string(usable_cores())},
      {property::kMemoryBytes, std::to_string(usable_memory_bytes())},
  };
  for (std::string& argument : capture::redact_command(command_line())) {
    facts.emplace_back(property::kArgument, std::move(argument));
  }
  for (char** variable = environ; variable && *variable && facts.size() < 2 * kMaxListed; ++variable) {
    if (auto stored = capture::redact_variable(*variable)) facts.emplace_back(property::kVariable, std::move(*stored));
  }
  return facts;
}

}  // namespace opscope::record
