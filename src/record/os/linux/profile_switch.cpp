#include "record/core/profile_switch.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "capture/profile_switch.h"
#include "record/core/warn.h"

namespace opscope::record {
namespace {

using Path = std::array<char, PATH_MAX>;

// All is worked out at the start, since the program may change its directory and variables.
Path command{};
Path target{};
Path capture_template{};
const char* format = nullptr;
std::atomic<bool> pending = false;
std::atomic<bool> rendered = false;

bool set(Path& path, const std::string& text) {
  return text.size() < path.size() && std::snprintf(path.data(), path.size(), "%s", text.c_str()) > 0;
}

std::string absolute(const std::string& path) {
  Path directory{};
  return path.starts_with('/') || !getcwd(directory.data(), directory.size()) ? path : directory.data() + ("/" + path);
}

// Beside the recorder in a build folder, above it once installed, or else on the PATH.
bool find_command() {
  Dl_info self{};
  Path real{};
  std::string folders;
  if (dladdr(&command, &self) != 0 && self.dli_fname && realpath(self.dli_fname, real.data())) {
    const std::string here(real.data(), std::string_view(real.data()).rfind('/'));
    folders = here + ":" + here + "/../../bin:";
  }
  const char* searched = std::getenv("PATH");
  folders = folders + (searched ? searched : "") + ":";
  for (size_t start = 0, end = 0; (end = folders.find(':', start)) != std::string::npos; start = end + 1) {
    if (folders[start] == '/' && set(command, folders.substr(start, end - start) + "/opscope") &&
        access(command.data(), X_OK) == 0)
      return true;
  }
  return false;
}

}  // namespace

bool configure_profile_switch() {
  const char* value = std::getenv(capture::kProfileVariable);
  if (!value) return false;
  const char* folder = std::getenv("TMPDIR");
  format = capture::profile_format(value);
  if (!find_command()) command[0] = '\0';
  return set(target, capture::profiles_to_console(value) ? "-" : absolute(value)) &&
         set(capture_template, absolute(folder && *folder ? folder : "/tmp") + "/ggml-profile-XXXXXX.opscope");
}

bool create_profile_capture(std::span<char> path) {
  if (!format) return true;
  std::snprintf(path.data(), path.size(), "%s", capture_template.data());
  const int file = mkstemps(path.data(), sizeof ".opscope" - 1);
  if (file >= 0) close(file);
  if (file < 0) warn({"cannot create ", path.data(), " for GGML_PROFILE; set TMPDIR"});
  if (file >= 0 && !command[0])
    warn({"cannot find the opscope command for GGML_PROFILE; the capture is kept as ", path.data()});
  rendered.store(false);
  pending.store(file >= 0 && command[0]);
  return file >= 0;
}

void flush_before_profile() {
  if (!pending.load() || target[0] != '-' || ftrylockfile(stdout) != 0) return;
  std::fflush(stdout);
  funlockfile(stdout);
}

void render_profile(const char* capture_path) {
  // The last calls of the C API may come later still, and make the file again.
  if (rendered.load()) unlink(capture_path);
  if (!pending.exchange(false)) return;
  const std::array<const char*, 8> arguments = {command.data(), "export", capture_path,  "--to",
                                                format,         "-o",     target.data(), nullptr};
  // None of the program's variables: they would load the recorder again.
  const std::array<const char*, 1> variables{};
  // The system calls themselves, since the C library's fork runs the program's handlers.
  const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, nullptr, nullptr, 0));
  if (child == 0) {
    syscall(SYS_execve, command.data(), arguments.data(), variables.data());
    syscall(SYS_exit_group, 127);
  }
  int status = child > 0 ? 0 : 1;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  // A capture that could not be rendered is all that there is of the run.
  rendered.store(status == 0);
  if (status == 0) unlink(capture_path);
  if (status != 0) warn({"the capture for GGML_PROFILE is kept as ", capture_path});
}

}  // namespace opscope::record
