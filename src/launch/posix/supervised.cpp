#include "launch/supervised.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "launch/child.h"
#include "os/posix/system_calls.h"

namespace opscope::launch {
namespace {

void redirect(int stream, const std::string& path, int flags) {
  const int file = open(path.empty() ? "/dev/null" : path.c_str(), flags, 0600);
  if (file < 0) _exit(kNotExecutable);
  if (file == stream) return;
  dup2(file, stream);
  close(file);
}

[[noreturn]] void become(const Unattended& child) {
  setsid();
  os::end_with_parent();
  if (!child.shares_streams) {
    redirect(STDIN_FILENO, child.input_path, O_RDONLY);
    redirect(STDOUT_FILENO, child.output_path, O_WRONLY | O_CREAT | O_TRUNC);
    redirect(STDERR_FILENO, child.error_path, O_WRONLY | O_CREAT | O_TRUNC);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  static char* no_variables = nullptr;
  environ = &no_variables;
  for (const auto& [name, value] : child.environment) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments;
  for (const std::string& argument : child.command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments[0], std::strerror(error));
  _exit(error == ENOENT ? kNotFound : kNotExecutable);
}

}  // namespace

struct StopRequests::System {
  sigset_t awaited{};
  sigset_t previous_mask{};
  void (*previous_child_handler)(int) = std::signal(SIGCHLD, SIG_DFL);
};

struct Supervised::System {};

StopRequests::StopRequests() : system_(std::make_unique<System>()) {
  sigemptyset(&system_->awaited);
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGCHLD}) sigaddset(&system_->awaited, number);
  // Under nohup, a hang-up is no request to stop.
  struct sigaction hang_up {};
  if (sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) sigaddset(&system_->awaited, SIGHUP);
  sigprocmask(SIG_BLOCK, &system_->awaited, &system_->previous_mask);
}

StopRequests::~StopRequests() {
  // A second Ctrl-C, still pending, must not cut off the message about the first.
  while (requested() && os::take_signal(system_->awaited, 0) > 0) {
  }
  std::signal(SIGCHLD, system_->previous_child_handler);
  sigprocmask(SIG_SETMASK, &system_->previous_mask, nullptr);
}

void StopRequests::wait(int64_t at_most_ns) {
  const int number = os::take_signal(system_->awaited, std::max<int64_t>(at_most_ns, 0));
  if (number > 0 && number != SIGCHLD) signal_ = number;
}

Supervised::Supervised(const Unattended& child, StopRequests& requests) : requests_(requests) {
  std::fflush(nullptr);
  start_ns_ = now_ns();
  pid_ = fork();
  if (pid_ == 0) become(child);
  if (pid_ < 0) throw StartError(std::string("cannot start a process: ") + std::strerror(errno), kNotExecutable);
}

Supervised::~Supervised() { stop(); }

std::optional<Ending> Supervised::wait(int64_t at_most_ns, bool past_requests) {
  const auto pid = static_cast<pid_t>(pid_);
  for (const int64_t since_ns = now_ns(); !ending_;) {
    siginfo_t info{};
    if (waitid(P_PID, static_cast<id_t>(pid), &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0) {
      const int64_t wall_ns = now_ns() - start_ns_;
      // What it left running would disturb the next run. Until it is reaped, its group's id cannot be another's.
      kill(-pid, SIGKILL);
      int status = 0;
      rusage usage{};
      wait4(pid, &status, 0, &usage);
      ending_ = {WIFEXITED(status) ? WEXITSTATUS(status) : 0, WIFSIGNALED(status) ? WTERMSIG(status) : 0, wall_ns,
                 usage.ru_maxrss * os::kResidentUnitBytes};
      break;
    }
    const int64_t left_ns = at_most_ns - (now_ns() - since_ns);
    if (left_ns <= 0 || (requests_.requested() && !past_requests)) break;
    requests_.wait(left_ns);
  }
  return ending_;
}

void Supervised::stop(int64_t grace_ns) {
  for (const int number : {SIGTERM, SIGKILL}) {
    if (ending_) return;
    // It may not have made its session yet.
    if (const auto pid = static_cast<pid_t>(pid_); kill(-pid, number) != 0) kill(pid, number);
    wait(number == SIGTERM ? grace_ns : kDyingNs, true);
  }
}

}  // namespace opscope::launch
