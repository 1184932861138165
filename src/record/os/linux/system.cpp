#include "record/os/system.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "capture/settings.h"
#include "drain/linux/small_file.h"
#include "record/core/profile_switch.h"
#include "record/os/linux/c_library.h"
#include "record/os/linux/fork_gate.h"

// Unlike atexit, it can register a function that outlasts this library's destructors.
extern "C" int __cxa_atexit(void (*function)(void*), void* argument, void* library);  // NOLINT(readability-*)

namespace opscope::record {
namespace {

pthread_key_t thread_key;

}  // namespace

uint32_t process_id() { return static_cast<uint32_t>(getpid()); }

uint32_t ask_for_thread_id() { return static_cast<uint32_t>(syscall(SYS_gettid)); }

bool is_main_thread() { return ask_for_thread_id() == process_id(); }

std::string read_command_line() { return drain::read_small_file("/proc/self/cmdline", size_t{256} << 10); }

std::string home_folder() {
  const char* home = std::getenv("HOME");
  return home ? home : "";
}

void for_each_variable(const std::function<void(std::string_view)>& visit) {
  for (char** variable = environ; variable && *variable; ++variable) visit(*variable);
}

bool find_output_path(std::span<char> path) {
  const char* named = std::getenv(capture::kOutputVariable);
  if (!named || !*named) named = configure_profile_switch() ? "/" : nullptr;
  if (!named) return false;
  // The program may change its directory later.
  std::array<char, PATH_MAX> directory{};
  if (named[0] != '/' && !getcwd(directory.data(), directory.size())) return false;
  const int length =
      std::snprintf(path.data(), path.size(), "%s%s%s", directory.data(), directory[0] ? "/" : "", named);
  return static_cast<size_t>(length) < path.size();
}

bool watch_threads_and_forks(void (*release)(void* value), void (*reset)()) {
  if (pthread_key_create(&thread_key, release) != 0) return false;
  pthread_atfork(ForkGate::before_fork, ForkGate::after_fork_in_parent, ForkGate::after_fork_in_child);
  pthread_atfork(nullptr, nullptr, reset);
  return true;
}

void watch_this_thread(void* value) { pthread_setspecific(thread_key, value); }

void run_after_all_destructors(void (*finish)(void* unused)) {
  // By now musl holds the lock on its exit handlers for good, and would wait for it if there is another thread.
  if (runs_on_musl()) return finish(nullptr);
  __cxa_atexit(finish, nullptr, nullptr);
}

}  // namespace opscope::record
