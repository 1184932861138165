#include "rerun/worker.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "os/files.h"
#include "os/process.h"

namespace opscope::rerun {
namespace {

struct ReplyHead {
  uint64_t bytes = 0;
  uint64_t is_failure = 0;
};

bool send_all(int socket, const void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = send(socket, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool receive_all(int socket, void* data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = recv(socket, static_cast<char*>(data) + done, bytes - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

[[noreturn]] void be_worker(const std::function<Worker::Answer()>& prepare, int socket, int log) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  // Otherwise a failed assertion of ggml's starts a debugger.
  os::set_variable("GGML_NO_BACKTRACE", "1");
  Worker::Answer answer;
  for (char question = 0; receive_all(socket, &question, 1);) {
    ReplyHead head;
    std::string reply;
    try {
      if (!answer) answer = prepare();
      reply = answer(question);
    } catch (const std::exception& error) {
      reply = error.what();
      head.is_failure = 1;
    }
    head.bytes = reply.size();
    if (!send_all(socket, &head, sizeof head) || !send_all(socket, reply.data(), reply.size())) break;
  }
  _exit(0);
}

// ggml's failed assertions name their source file, with the folders of whoever built it.
std::string last_words_in(std::FILE* log) {
  constexpr size_t kMostBytes = 300;
  const size_t size = os::size_if_regular(log).value_or(0);
  std::string text(std::min(size, kMostBytes), '\0');
  os::read_at(log, size - text.size(), {reinterpret_cast<uint8_t*>(text.data()), text.size()});
  const std::string_view lines = base::trim(text);
  const std::string_view line = lines.substr(lines.rfind('\n') + 1);
  return std::string(line.substr(line.rfind('/', line.find(": ")) + 1));
}

}  // namespace

struct Worker::System {
  std::unique_ptr<std::FILE, void (*)(std::FILE*)> log{os::open_unnamed_file(), [](std::FILE* it) { std::fclose(it); }};
  pid_t pid = -1;
  int socket = -1;
};

void check_workers_can_run() {}

std::string loaders_complaint() {
  const char* complaint = dlerror();
  return complaint ? std::string(base::file_name_of(complaint)) : "";
}

Worker::Worker(const std::function<Answer()>& prepare) : system_(std::make_unique<System>()) {
  std::array<int, 2> ends{};
  if (!system_->log || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0 ||
      (system_->pid = fork()) < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process for the op");
  close(ends[system_->pid == 0 ? 0 : 1]);
  if (system_->pid == 0) be_worker(prepare, ends[1], fileno(system_->log.get()));
  system_->socket = ends[0];
}

Worker::~Worker() {
  close(system_->socket);
  if (system_->pid <= 0) return;
  kill(system_->pid, SIGKILL);
  waitpid(system_->pid, nullptr, 0);
}

std::string Worker::ask(char question) {
  if (system_->pid <= 0) throw base::own_bug("a worker was asked after its death");
  kill(system_->pid, SIGCONT);
  ReplyHead head;
  if (send_all(system_->socket, &question, 1) && receive_all(system_->socket, &head, sizeof head)) {
    std::string reply(head.bytes, '\0');
    if (receive_all(system_->socket, reply.data(), reply.size())) {
      kill(system_->pid, SIGSTOP);
      if (head.is_failure) throw base::system_failure(reply);
      return reply;
    }
  }
  int status = 0;
  waitpid(std::exchange(system_->pid, -1), &status, 0);
  const std::string words = last_words_in(system_->log.get());
  throw base::system_failure(
      (WIFSIGNALED(status) ? "it crashed (" + os::describe_signal(WTERMSIG(status)) + ")" : "it exited") +
      (words.empty() ? "" : ", after saying: " + words));
}

}  // namespace opscope::rerun
