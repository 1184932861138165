#include "launch/browser.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>

#include "os/posix/system_calls.h"

namespace opscope::launch {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// In a group of its own and away from the terminal, so that it outlives this process and holds no pipe open.
bool start_detached(std::string program, std::string argument) {
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&streams, stream, "/dev/null", O_RDWR, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const std::array<char*, 3> arguments = {program.data(), argument.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, program.c_str(), &streams, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&streams);
  return error == 0;
}

}  // namespace

bool open_in_browser(const std::string& absolute_path) {
  std::string programs = variable("BROWSER");
  if (!variable("DISPLAY").empty() || !variable("WAYLAND_DISPLAY").empty()) programs += ":xdg-open:x-www-browser";
  std::istringstream list(programs);
  for (std::string program; std::getline(list, program, ':');) {
    if (!program.empty() && start_detached(program, absolute_path)) return true;
  }
  return false;
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

}  // namespace opscope::launch
