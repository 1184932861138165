#include "record/core/own_writer.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <new>
#include <utility>

#include "capture/settings.h"
#include "drain/linux/capture_output.h"
#include "drain/writer.h"
#include "record/core/warn.h"
#include "record/os/linux/fork_gate.h"

namespace opscope::record {
namespace {

std::atomic<bool> main_thread_has_left = false;

// The kernel goes on counting a main thread that has left, and a folder's links count two for itself.
bool is_last_thread() {
  constexpr nlink_t kLinksWithMainAndWriter = 4;
  struct stat threads {};
  return main_thread_has_left.load() &&
         (stat("/proc/self/task", &threads) != 0 || threads.st_nlink <= kLinksWithMainAndWriter);
}

struct OwnWriter {
  OwnWriter(drain::Region& region, const char* path, void (*when_done)())
      : output(path, std::getenv(capture::kNumericsVariable) || std::getenv(capture::kRoutesVariable) ? 0600 : 0666,
               std::getenv(capture::kTrimmedVariable) != nullptr),
        writer(region, [this](capture::Bytes chunk) { return append(chunk); }),
        when_done(when_done) {}

  int append(capture::Bytes chunk) {
    ForkGate::end_work();
    const int error = output.append(chunk);
    ForkGate::begin_work();
    return error;
  }

  bool is_done() const { return writer.error() != 0 || (when_done && !writer.has_open_window()); }

  drain::CaptureOutput output;
  drain::Writer writer;
  void (*when_done)();
  sigset_t hosts_signal_mask{};
};

OwnWriter* running = nullptr;
constinit thread_local bool is_writer_thread = false;

void* run_writer(void* /*unused*/) {
  OwnWriter& own = *running;
  while (!own.is_done() && !is_last_thread()) {
    ForkGate::end_work();
    own.writer.wait();
    ForkGate::begin_work();
    if (own.when_done && !own.output.is_locked()) own.writer.end_windows();
    own.writer.flush();
  }
  if (own.is_done()) {
    if (own.writer.error() != 0) warn({own.output.explain(own.writer.error())});
    own.writer.stop();
    void (*const when_done)() = own.when_done;
    delete std::exchange(running, nullptr);
    if (when_done) when_done();
  } else {
    is_writer_thread = true;
    pthread_sigmask(SIG_SETMASK, &own.hosts_signal_mask, nullptr);
  }
  ForkGate::end_work();
  return nullptr;
}

// Discards the signals that a failed write has raised in the calling thread.
void drop_write_signals() {
  sigset_t raised;
  sigemptyset(&raised);
  sigaddset(&raised, SIGXFSZ);
  sigaddset(&raised, SIGPIPE);
  const timespec no_wait{};
  sigtimedwait(&raised, nullptr, &no_wait);
}

}  // namespace

void watch_main_thread() {
  static pthread_key_t key;
  if (pthread_key_create(&key, [](void* /*unused*/) { main_thread_has_left.store(true); }) == 0)
    pthread_setspecific(key, &key);
}

bool start_own_writer(drain::Region& region, const char* path, void (*when_done)()) {
  running = new (std::nothrow) OwnWriter(region, path, when_done);
  if (!running) return false;
  // The thread inherits this mask. No signal of the host's may land on it, nor may SIGXFSZ or SIGPIPE escape from it.
  sigset_t all;
  sigfillset(&all);
  sigset_t hosts_mask;
  pthread_sigmask(SIG_SETMASK, &all, &hosts_mask);
  running->hosts_signal_mask = hosts_mask;
  ForkGate::begin_work();
  // The first flush opens files. Here, inside a call of the host's, that cannot take a descriptor from under it.
  running->output.open();
  running->writer.flush();
  if (running->writer.error() != 0) drop_write_signals();
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, run_writer, nullptr) == 0;
  if (started) {
    pthread_setname_np(thread, "opscope");
    pthread_detach(thread);
  } else {
    running->writer.stop();
    delete std::exchange(running, nullptr);
    ForkGate::end_work();
  }
  pthread_sigmask(SIG_SETMASK, &hosts_mask, nullptr);
  return started;
}

void flush_if_on_writer_thread() {
  if (!is_writer_thread || !running) return;
  ForkGate::begin_work();
  running->writer.flush();
  ForkGate::end_work();
}

void forget_own_writer() {
  if (OwnWriter* parents = std::exchange(running, nullptr)) parents->output.close();
  main_thread_has_left.store(false);
}

}  // namespace opscope::record
