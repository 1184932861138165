#include "record/os/system.h"

#include "base/windows_command_line.h"
#include "capture/settings.h"
#include "os/windows/text.h"
#include "record/core/memory.h"
#include "record/core/warn.h"

namespace opscope::record {
namespace {

DWORD main_thread = 0;
DWORD thread_key = FLS_OUT_OF_INDEXES;
HANDLE first_stderr = nullptr;

}  // namespace

uint32_t process_id() { return GetCurrentProcessId(); }

uint32_t ask_for_thread_id() { return GetCurrentThreadId(); }

bool is_main_thread() { return GetCurrentThreadId() == main_thread; }

std::string read_command_line() {
  std::string text;
  for (const std::string& word : base::split_command_line(os::narrow(GetCommandLineW()))) text += word + '\0';
  return text;
}

std::string home_folder() { return os::variable_or_empty("USERPROFILE"); }

void for_each_variable(const std::function<void(std::string_view)>& visit) { os::for_each_assignment(visit); }

// Only the launcher sets this here, and it gives the whole path.
bool find_output_path(std::span<char> path) {
  const std::string named = os::variable_or_empty(capture::kOutputVariable);
  path[named.copy(path.data(), path.size() - 1)] = '\0';
  return !named.empty() && named.size() < path.size();
}

bool watch_threads_and_forks(void (*release)(void* value), void (* /*reset*/)()) {
  main_thread = GetCurrentThreadId();
  thread_key = FlsAlloc(release);
  return thread_key != FLS_OUT_OF_INDEXES;
}

void watch_this_thread(void* value) { FlsSetValue(thread_key, value); }

void run_after_all_destructors(void (*finish)(void* unused)) { finish(nullptr); }

void* reserve_memory(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void zero_reserved_memory() {}

void remember_stderr() { first_stderr = GetStdHandle(STD_ERROR_HANDLE); }

void warn(std::initializer_list<std::string_view> parts) {
  std::string line = "opscope: ";
  for (const std::string_view part : parts) line += part;
  line += '\n';
  DWORD written = 0;
  if (GetStdHandle(STD_ERROR_HANDLE) == first_stderr)
    WriteFile(first_stderr, line.data(), static_cast<DWORD>(line.size()), &written, nullptr);
}

}  // namespace opscope::record
