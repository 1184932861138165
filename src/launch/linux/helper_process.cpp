#include "launch/helper_process.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <exception>
#include <filesystem>
#include <system_error>

#include "base/error.h"
#include "drain/linux/small_file.h"

namespace opscope::launch {
namespace {

// The first byte of a message.
constexpr char kAsks = '?';
constexpr char kAnswers = '=';
constexpr char kFailed = '!';
constexpr char kSucceeded = '.';

void send_message(int socket, char kind, const std::string& text = "") {
  const std::string message = kind + text;
  send(socket, message.data(), message.size(), MSG_NOSIGNAL);
}

// Empty once the other side has closed.
std::string receive_message(int socket) {
  std::array<char, size_t{2} * PATH_MAX> message{};
  ssize_t size = 0;
  while ((size = recv(socket, message.data(), message.size(), 0)) < 0 && errno == EINTR) {
  }
  return {message.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

[[noreturn]] void be_helper(int socket, const std::function<void(const Question&)>& work) {
  try {
    work([&] {
      send_message(socket, kAsks);
      const std::string reply = receive_message(socket);
      if (reply.empty()) throw base::system_failure("opscope has given up");
      return reply.substr(1);
    });
    send_message(socket, kSucceeded);
  } catch (const std::exception& error) {
    send_message(socket, kFailed, error.what());
  }
  _exit(0);
}

struct Helper {
  pid_t pid;
  int socket;
};

Helper start_helper(const char* name, const std::function<void(const Question&)>& work) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  const auto [own_end, helpers_end] = ends;
  const pid_t helper = fork();
  if (helper == 0) {
    close(own_end);
    stand_apart(name);
    be_helper(helpers_end, work);
  }
  close(helpers_end);
  return {helper, own_end};
}

void throw_if_failed(const char* name, const std::string& message) {
  if (message.empty())
    throw base::system_failure(std::string("the process ") + name + " could not start, or was killed");
  if (message.starts_with(kFailed)) throw base::system_failure(message.substr(1));
}

}  // namespace

void stand_apart(const char* name) {
  setsid();
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_NAME, name);
  // The kernel shows the memory of the arguments as it is now, and the first argument stands at its start.
  const size_t command_bytes = drain::read_small_file("/proc/self/cmdline", SIZE_MAX).size();
  std::fill_n(program_invocation_name, command_bytes, '\0');
  if (command_bytes > 0) std::string_view(name).copy(program_invocation_name, command_bytes - 1);
}

void close_all_but(std::initializer_list<int> kept) {
  std::vector<int> open_files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error))
    open_files.push_back(std::stoi(entry.path().filename()));
  for (const int file : open_files) {
    if (std::ranges::count(kept, file) == 0) close(file);
  }
}

void run_in_helper(const char* name, const std::function<void(const Question&)>& work, const Question& answer) {
  const auto [helper, own_end] = start_helper(name, work);
  std::string message;
  std::exception_ptr failure;
  try {
    while ((message = receive_message(own_end)).starts_with(kAsks)) send_message(own_end, kAnswers, answer());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  close(own_end);
  if (helper > 0) waitpid(helper, nullptr, 0);
  if (failure) std::rethrow_exception(failure);
  throw_if_failed(name, message);
}

CompanionProcess::CompanionProcess(const char* name, const std::function<void(const Question&)>& work) {
  // If this process ends before the child has asked for the signal, the child's question fails.
  const Helper helper = start_helper(name, [&](const Question& ask) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work(ask);
  });
  const std::string message = receive_message(helper.socket);
  if (!message.starts_with(kAsks)) {
    close(helper.socket);
    if (helper.pid > 0) waitpid(helper.pid, nullptr, 0);
    throw_if_failed(name, message);
    return;
  }
  pid_ = helper.pid;
  socket_ = helper.socket;
}

CompanionProcess::~CompanionProcess() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  close(socket_);
}

void CompanionProcess::answer(const std::string& text) const { send_message(socket_, kAnswers, text); }

}  // namespace opscope::launch
