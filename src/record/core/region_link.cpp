#include "record/core/region_link.h"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "capture/frameworks.h"
#include "capture/settings.h"
#include "drain/region_file.h"
#include "drain/window.h"
#include "record/core/clock.h"
#include "record/core/own_writer.h"
#include "record/core/process_facts.h"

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

drain::ProcessSetup configured_setup() {
  constexpr int64_t kDefaultSegmentNs = 30'000'000'000;
  drain::ProcessSetup setup{};
  const char* segment = std::getenv(capture::kSegmentVariable);
  const int64_t segment_ms = segment ? std::strtoll(segment, nullptr, 10) : 0;
  setup.segment_length_ns = segment_ms > 0 && segment_ms < 1'000'000'000 ? segment_ms * 1'000'000 : kDefaultSegmentNs;
  setup.window_to_ns = INT64_MAX;
  if (const char* window = std::getenv(capture::kWindowVariable)) {
    char* rest = nullptr;
    setup.window_from_ns = std::strtoll(window, &rest, 10);
    if (*rest == ':') setup.window_to_ns = std::strtoll(rest + 1, nullptr, 10);
  }
  return setup;
}

std::optional<RegionLink> RegionLink::claim(drain::Region& region, drain::ProcessSetup setup) {
  for (uint32_t index = 0; index < drain::kMaxProcesses; ++index) {
    auto expected = drain::SlotState::kFree;
    if (!region.states[index].compare_exchange_strong(expected, drain::SlotState::kBeingFilled)) continue;
    drain::ProcessSlot& slot = region.slots[index];
    setup.pid = static_cast<uint32_t>(getpid());
    setup.pid_for_writer = &region == launchers_region.load() ? other_pid_for_writer.value_or(setup.pid) : setup.pid;
    setup.clock = Clock::of_process;
    const int64_t now_ns = monotonic_ns();
    setup.opened_ns = drain::open_if_due(setup, slot.gate, now_ns) ? now_ns : 0;
    slot.setup = setup;
    slot.properties.size.store(
        static_cast<uint32_t>(describe_process(region.more_settings.text(), slot.properties.bytes)));
    region.states[index].store(drain::SlotState::kInUse, std::memory_order_release);
    region.wake_writer();
    return RegionLink{&region, &slot, index};
  }
  return std::nullopt;
}

void RegionLink::flush_and_wait() const {
  constexpr int64_t kPatienceNs = 2'000'000'000;
  constexpr int64_t kPatienceWithSilentWriterNs = 100'000'000;
  const uint32_t ticket = slot->flushes_asked.fetch_add(1) + 1;
  flush_if_on_writer_thread();
  region->wake_writer();
  const int64_t deadline_ns = monotonic_ns() + (region->has_writer() ? kPatienceNs : kPatienceWithSilentWriterNs);
  for (uint32_t done = 0; (done = slot->flushes_done.load()) < ticket;) {
    if (region->writer_seen_ns.load() == 0 || monotonic_ns() >= deadline_ns) return;
    drain::wait_while_equal(slot->flushes_done, done, deadline_ns);
  }
}

}  // namespace opscope::record
