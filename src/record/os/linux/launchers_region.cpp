#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "capture/frameworks.h"
#include "capture/settings.h"
#include "drain/linux/region_file.h"
#include "record/core/region_link.h"

namespace opscope::record {
namespace {

std::array<char, 64> region_address{};
std::atomic<drain::Region*> launchers_head = nullptr;
std::atomic<drain::Region*> launchers_region = nullptr;
// Set only in another PID namespace than the writer's.
std::optional<uint32_t> other_pid_for_writer;

// A /proc through which the region can be found is the writer's, and names this process as the writer would.
uint32_t find_pid_for_writer() {
  std::array<char, 16> number{};
  if (!drain::path_of_region(region_address.data()) || readlink("/proc/self", number.data(), number.size() - 1) <= 0)
    return 0;
  return static_cast<uint32_t>(std::strtoul(number.data(), nullptr, 10));
}

}  // namespace

void join_launchers_region(std::string_view capture_path) {
  const char* address = std::getenv(capture::kRegionVariable);
  const int file = address ? drain::open_region_as_user(address) : -1;
  if (file < 0) return;
  drain::Region* head = drain::map_region(file, drain::kRegionHeadBytes);
  close(file);
  // A script under the launcher may ask for a capture of its own.
  if (!head || head->capture_path.text() != capture_path) return;
  std::string_view(address).copy(region_address.data(), region_address.size() - 1);
  if (const uint32_t pid = find_pid_for_writer(); std::cmp_not_equal(pid, getpid())) other_pid_for_writer = pid;
  launchers_head.store(head);
}

drain::Region* map_launchers_region() {
  if (drain::Region* head = launchers_head.exchange(nullptr))
    launchers_region.store(drain::extend_to_whole_region(head));
  return launchers_region.load();
}

void tell_launcher_of_framework(std::string_view file_name) {
  drain::Region* head = launchers_head.load();
  for (size_t index = 0; head && index < capture::kFrameworks.size(); ++index) {
    if (file_name.starts_with(capture::kFrameworks[index].library)) head->loaded_frameworks.fetch_or(1U << index);
  }
}

void check_pid_namespace_after_fork() {
  if (region_address[0] && (other_pid_for_writer || getppid() == 0)) other_pid_for_writer = find_pid_for_writer();
}

uint32_t pid_for_writer_of(const drain::Region& region) {
  const auto pid = static_cast<uint32_t>(getpid());
  return &region == launchers_region.load() ? other_pid_for_writer.value_or(pid) : pid;
}

}  // namespace opscope::record
