#include "launch/child.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "launch/posix/signal_witness.h"
#include "launch/recording.h"
#include "os/posix/system_calls.h"

namespace opscope::launch {
namespace {

constexpr std::array kStopRequests = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
constexpr std::array kOtherRelayed = {SIGUSR1, SIGUSR2, SIGALRM};

// 0 if the file can be run, else an errno.
int why_not_runnable(const std::string& path) {
  struct stat info {};
  if (stat(path.c_str(), &info) != 0) return errno;
  if (S_ISDIR(info.st_mode)) return EISDIR;
  return access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

[[noreturn]] void become(const Child& child) {
  for (const auto& [name, value] : child.variables) setenv(name.c_str(), value.c_str(), 1);
  if (!child.log_path.empty()) {
    const int log = open(child.log_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
  }
  std::vector<char*> arguments;
  arguments.reserve(child.command.size() + 1);
  for (const std::string& argument : child.command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  std::fprintf(stderr, "opscope: cannot run %s: %s\n", arguments[0], std::strerror(error));
  _exit(error == ENOENT ? kNotFound : kNotExecutable);
}

capture::RunEnd relay_until_exit(pid_t pid, const sigset_t& awaited, const SignalWitness& witness) {
  capture::RunEnd end;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    const int number = os::take_signal(awaited, std::nullopt);
    if (number < 0 || number == SIGCHLD) continue;
    if (std::ranges::count(kStopRequests, number) > 0) end.interrupted_by = number;
    // A signal to the whole group has reached the child already, and a second Ctrl-C makes llama.cpp quit at once.
    const bool arrived = witness.also_got(number) && getpgid(pid) == getpgrp();
    if (!arrived) kill(pid, number);
  }
  // The child may have died of a signal that is still pending here, and must not end this process too.
  for (int number = 0; (number = os::take_signal(awaited, 0)) > 0;) {
    if (std::ranges::count(kStopRequests, number) > 0) end.interrupted_by = number;
  }
  end.killed_by = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  end.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  return end;
}

bool is_ignored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

std::string check_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    const int error = why_not_runnable(name);
    if (error != 0)
      throw StartError("cannot run " + name + ": " + std::strerror(error),
                       error == ENOENT ? kNotFound : kNotExecutable);
    return name;
  }
  const char* path = std::getenv("PATH");
  std::istringstream directories(std::string(path ? path : "/bin:/usr/bin") + ":");
  for (std::string directory; std::getline(directories, directory, ':');) {
    if (why_not_runnable(directory.append(directory.empty() ? "./" : "/").append(name)) == 0) return directory;
  }
  const std::string hint = why_not_runnable("./" + name) == 0 ? "; for the one in this directory, write ./" + name
                           : name.find('=') != std::string::npos
                               ? "; set variables before `opscope`, or start the command with `env`"
                               : "";
  throw StartError("cannot run " + name + ": it is not on the PATH" + hint, kNotFound);
}

capture::RunEnd run_to_end(const Child& child) {
  sigset_t awaited;
  sigset_t previous_mask;
  sigemptyset(&awaited);
  for (const int number : kOtherRelayed) sigaddset(&awaited, number);
  // Under nohup, a hang-up is no request to stop.
  for (const int number : kStopRequests) {
    if (number != SIGHUP || !is_ignored(number)) sigaddset(&awaited, number);
  }
  sigaddset(&awaited, SIGCHLD);
  sigprocmask(SIG_BLOCK, &awaited, &previous_mask);
  // If SIGCHLD were ignored, the child's status would be thrown away.
  const auto previous_handler = std::signal(SIGCHLD, SIG_DFL);
  const auto restore_signals = [&] {
    std::signal(SIGCHLD, previous_handler);
    sigprocmask(SIG_SETMASK, &previous_mask, nullptr);
  };

  std::fflush(nullptr);
  capture::RunEnd end;
  int fork_error = 0;
  {
    const SignalWitness witness;
    const pid_t pid = fork();
    if (pid == 0) {
      restore_signals();
      become(child);
    }
    fork_error = pid < 0 ? errno : 0;
    if (pid > 0) end = relay_until_exit(pid, awaited, witness);
  }
  restore_signals();
  if (fork_error != 0)
    throw StartError(std::string("cannot start a process: ") + std::strerror(fork_error), kNotExecutable);
  return end;
}

bool serve_as_writer(const std::vector<std::string>& /*arguments*/) { return false; }

void exit_like(const capture::RunEnd& end) {
  std::fflush(nullptr);
  if (end.killed_by != 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(end.killed_by, SIG_DFL);
    std::raise(end.killed_by);
  }
  _exit(end.killed_by != 0 ? 128 + end.killed_by : end.status);
}

}  // namespace opscope::launch
