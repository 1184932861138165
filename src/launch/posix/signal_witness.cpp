#include "launch/posix/signal_witness.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "os/posix/system_calls.h"

namespace opscope::launch {
namespace {

[[noreturn]] void answer_questions(int socket) {
  // `pkill opscope` must not reach it, or that would look like a signal to the group.
  os::set_process_name("signal-witness");
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != socket) close(stream);
  }
  for (char number = 0; read(socket, &number, 1) == 1;) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    // Members of a group are signalled one after another.
    constexpr int64_t kPatienceNs = 20'000'000;
    const char got = os::take_signal(one, kPatienceNs) == number ? 1 : 0;
    send(socket, &got, 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

SignalWitness::SignalWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return;
  fcntl(ends[0], F_SETFD, FD_CLOEXEC);
  pid_ = fork();
  if (pid_ == 0) {
    close(ends[0]);
    answer_questions(ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
}

SignalWitness::~SignalWitness() {
  if (socket_ >= 0) close(socket_);
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool SignalWitness::also_got(int signal_number) const {
  char byte = static_cast<char>(signal_number);
  return send(socket_, &byte, 1, MSG_NOSIGNAL) == 1 && read(socket_, &byte, 1) == 1 && byte == 1;
}

}  // namespace opscope::launch
