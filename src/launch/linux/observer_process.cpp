#include "launch/linux/observer_process.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "launch/helper_process.h"

namespace opscope::launch {
namespace {

// Begins each message.
struct Addressee {
  uint64_t process_key;
  uint64_t segment;
};

ssize_t transfer(int socket, Addressee& addressee, std::span<uint8_t> records, bool sends) {
  std::array<iovec, 2> parts = {{{&addressee, sizeof addressee}, {records.data(), records.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return sends ? sendmsg(socket, &message, MSG_NOSIGNAL) : recvmsg(socket, &message, MSG_DONTWAIT);
}

[[noreturn]] void be_observer(const Observer& observer, const drain::Region& region, int socket) {
  // A service's filter of system calls may answer perf_event_open with SIGSYS, which must leave no core file.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  try {
    observer.watch(region, [socket](uint64_t process_key, uint32_t segment, capture::Bytes records) {
      Addressee addressee{process_key, segment};
      transfer(socket, addressee, {const_cast<uint8_t*>(records.data()), records.size()}, true);
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the recording goes on without it
  }
  _exit(0);
}

}  // namespace

ObserverProcess::ObserverProcess(const Observer& observer, const drain::Region& region, int region_file) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  const pid_t writer = getpid();
  if ((pid_ = fork()) == 0) {
    close_all_but({region_file, ends[1]});
    stand_apart("capture-sampler");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != writer) _exit(0);
    be_observer(observer, region, ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
}

// It may be stuck in a GPU's driver, and the launcher waits for the writer.
ObserverProcess::~ObserverProcess() {
  constexpr int kPatienceMs = 500;
  if (socket_ >= 0) close(socket_);
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  for (int ms = 0; ms < kPatienceMs && waitpid(pid_, nullptr, WNOHANG) == 0; ++ms)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::vector<drain::Observed> ObserverProcess::receive() const {
  constexpr size_t kMostMessages = 256;
  static std::array<uint8_t, kMostObservedBytes> records;
  std::vector<drain::Observed> observed;
  for (Addressee addressee{}; observed.size() < kMostMessages;) {
    const ssize_t size = transfer(socket_, addressee, records, false) - static_cast<ssize_t>(sizeof addressee);
    if (size <= 0) break;
    observed.push_back(
        {addressee.process_key, static_cast<uint32_t>(addressee.segment), {records.begin(), records.begin() + size}});
  }
  return observed;
}

}  // namespace opscope::launch
