#include "drain/windows/named_region.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "os/windows/text.h"

namespace opscope::drain {
namespace {

// Never closed by a destructor, since a recorder's last calls come after those.
HANDLE region_memory = nullptr;
HANDLE wakeup_event = nullptr;
Region* mapped = nullptr;

std::wstring users_event(const std::string& name) { return os::widen(name + "-users"); }

Region* map(HANDLE memory, const std::string& name) {
  if (mapped) UnmapViewOfFile(std::exchange(mapped, nullptr));
  os::own(std::exchange(region_memory, memory));
  os::own(std::exchange(wakeup_event, nullptr));
  if (memory) wakeup_event = CreateEventW(nullptr, FALSE, FALSE, os::widen(name + "-wakeup").c_str());
  if (wakeup_event) mapped = static_cast<Region*>(MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, sizeof(Region)));
  return mapped;
}

DWORD milliseconds_until(int64_t deadline_ns) {
  return static_cast<DWORD>(std::clamp<int64_t>((deadline_ns - monotonic_ns() + 999'999) / 1'000'000, 0, INT32_MAX));
}

}  // namespace

Region* create_region(const std::string& name) {
  os::Handle memory = os::own(
      CreateFileMappingW(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0, sizeof(Region), os::widen(name).c_str()));
  return GetLastError() == ERROR_ALREADY_EXISTS ? nullptr : map(memory.release(), name);
}

Region* open_region(const std::string& name) {
  return map(OpenFileMappingW(FILE_MAP_WRITE, FALSE, os::widen(name).c_str()), name);
}

os::Handle become_user_of(const std::string& name) {
  return os::own(CreateEventW(nullptr, TRUE, FALSE, users_event(name).c_str()));
}

bool has_users(const std::string& name) {
  return os::own(OpenEventW(SYNCHRONIZE, FALSE, users_event(name).c_str())) != nullptr;
}

// That is QueryPerformanceCounter, which all processes of a machine share.
int64_t monotonic_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void Region::wake_writer() {
  wakeups.fetch_add(1);
  SetEvent(wakeup_event);
}

void Region::wait_for_wakeup(uint32_t seen, int64_t deadline_ns) {
  if (wakeups.load() == seen) WaitForSingleObject(wakeup_event, milliseconds_until(deadline_ns));
}

// Windows has no futex between processes. These waits are rare and short, so they look again every millisecond.
void wait_while_equal(std::atomic<uint32_t>& word, uint32_t value, int64_t deadline_ns) {
  if (word.load() == value) Sleep(std::min<DWORD>(milliseconds_until(deadline_ns), 1));
}

void wake_waiters(std::atomic<uint32_t>& /*word*/) {}

}  // namespace opscope::drain
