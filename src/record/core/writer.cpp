#include "record/core/writer.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "capture/settings.h"
#include "record/core/clock.h"
#include "record/core/fork_gate.h"
#include "record/core/hash.h"
#include "record/core/process_facts.h"

namespace opscope::record {
namespace {

// Half of the 250 ms that a killed program may lose.
constexpr int64_t kFlushPeriodNs = 125'000'000;
constexpr int64_t kExitPatienceNs = 2'000'000'000;
// A segment repeats its definitions, so it must be long enough for those not to matter.
constexpr int64_t kSegmentNs = 30'000'000'000;
constexpr size_t kSegmentBytes = size_t{8} << 20;

timespec to_timespec(int64_t ns) { return {ns / 1'000'000'000, ns % 1'000'000'000}; }

capture::Usage read_usage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto to_us = [](timeval time) { return static_cast<uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec); };
  return {to_us(usage.ru_utime) + to_us(usage.ru_stime), static_cast<uint64_t>(usage.ru_minflt),
          static_cast<uint64_t>(usage.ru_majflt), static_cast<uint64_t>(usage.ru_nivcsw),
          static_cast<uint64_t>(usage.ru_maxrss)};
}

int open_to_append(const char* path, bool may_be_replaced) {
  while (true) {
    const int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    struct stat info {};
    if (file < 0 || !may_be_replaced || flock(file, LOCK_SH) != 0 || fstat(file, &info) != 0 || info.st_nlink > 0)
      return file;
    close(file);
  }
}

// One write with O_APPEND keeps the chunks of several processes apart. The file is not held open, because the host
// may close descriptors that it does not know, and reuse their numbers. Returns 0 or an errno.
int append_to_file(const char* path, capture::Bytes bytes, bool may_be_replaced, int attempts_left = 8) {
  if (bytes.empty()) return ENOMEM;
  const int file = open_to_append(path, may_be_replaced);
  if (file < 0) return errno;
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
    if (written <= 0 && errno != EINTR) error = written < 0 ? errno : EIO;
  }
  // The host has closed it, as one of all its descriptors, and the number may soon be the host's.
  if (error == EBADF && attempts_left > 0) return append_to_file(path, bytes, may_be_replaced, attempts_left - 1);
  // A child that the host has forked meanwhile would otherwise keep the lock.
  if (may_be_replaced) flock(file, LOCK_UN);
  close(file);
  return error;
}

int64_t segment_length_ns() {
  const char* text = std::getenv(capture::kSegmentVariable);
  const int64_t ms = text ? std::strtoll(text, nullptr, 10) : 0;
  return ms > 0 && ms < 1'000'000'000 ? ms * 1'000'000 : kSegmentNs;
}

}  // namespace

void warn(std::string_view text) {
  const std::string line = "opscope: " + std::string(text) + "\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

Writer::Writer(const Setup& setup)
    : setup_(setup),
      properties_(describe_process()),
      segment_length_ns_(segment_length_ns()),
      segment_start_ns_(monotonic_ns()),
      may_be_replaced_(std::getenv(capture::kTrimmedVariable) != nullptr) {
  sem_init(&wake_, 0, 0);
  info_.pid = static_cast<uint32_t>(getpid());
  info_.origin_ns = Clock::origin_ns();
  info_.process_key = mix(info_.pid, static_cast<uint64_t>(info_.origin_ns)) | 1;
}

bool Writer::start(const Window& window, void (*when_done)()) {
  if (info_.sequence > 0) {
    // What was left over belongs to no capture, and the next needs all definitions anew.
    setup_.pool->drain([](const capture::Piece& /*piece*/, uint32_t /*segment*/) {});
    setup_.segment->fetch_add(1);
  }
  window_ = window;
  when_done_ = when_done;
  info_.sequence = 0;
  failed_ = false;
  segment_bytes_ = 0;
  segment_start_ns_ = monotonic_ns();
  flushes_done_.store(flushes_asked_.load());
  window_.advance(segment_start_ns_);
  // The thread inherits this mask. No signal of the host's may land on it, nor may SIGXFSZ or SIGPIPE escape from it.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const auto run = [](void* self) -> void* {
    static_cast<Writer*>(self)->run();
    return nullptr;
  };
  ForkGate::begin_work();
  const int error = pthread_create(&thread, nullptr, run, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) {
    ForkGate::end_work();
    detail::recording.store(false);
    return false;
  }
  pthread_setname_np(thread, "opscope");
  pthread_detach(thread);
  return true;
}

void Writer::flush_and_mark_end(int status) {
  end_status_.store(status);
  ending_.store(true);
  flush_and_wait();
}

void Writer::flush_and_wait() {
  const uint32_t ticket = flushes_asked_.fetch_add(1) + 1;
  wake();
  const int64_t deadline_ns = monotonic_ns() + kExitPatienceNs;
  const timespec pause = to_timespec(200'000);
  while (flushes_done_.load() < ticket && monotonic_ns() < deadline_ns) nanosleep(&pause, nullptr);
}

// At once, in case the process dies within the first period.
void Writer::announce_start() {
  open_chunk(setup_.segment->load());
  if (!window_.is_whole_life()) chunk_.add(capture::WindowBegin{window_.opened_ns()});
  write_chunk();
}

void Writer::run() {
  if (window_.is_open()) announce_start();
  while (!failed_ && !(when_done_ && window_.is_closed())) {
    const timespec deadline = to_timespec(std::min(monotonic_ns() + kFlushPeriodNs, window_.due_ns()));
    ForkGate::end_work();
    sem_clockwait(&wake_, CLOCK_MONOTONIC, &deadline);
    ForkGate::begin_work();
    const uint32_t asked = flushes_asked_.load();
    const Window::Change change = window_.advance(monotonic_ns());
    if (change == Window::Change::kOpened) announce_start();
    const bool ending = ending_.exchange(false);
    flush(ending, change == Window::Change::kClosed || (ending && window_.opened_ns() == 0));
    if (change == Window::Change::kClosed) detail::recording.store(false);
    flushes_done_.store(asked);
  }
  detail::recording.store(false);
  flushes_done_.store(UINT32_MAX);
  if (when_done_) when_done_();
  ForkGate::end_work();
}

void Writer::flush(bool ending, bool closing) {
  setup_.before_flush();
  const uint32_t current = setup_.segment->load(std::memory_order_relaxed);
  setup_.pool->drain([&](const capture::Piece& piece, uint32_t block_segment) {
    // Barrier entries use no definitions, so any segment suits them.
    const bool defines = piece.kind == capture::StreamKind::kEvents || piece.kind == capture::StreamKind::kApi;
    const uint32_t segment = defines ? block_segment : current;
    if (!chunk_.empty() && segment == info_.segment && chunk_.add(piece)) return;
    write_chunk();
    open_chunk(segment);
    chunk_.add(piece);
  });
  if (ending || closing) {
    write_chunk();
    open_chunk(current);
    if (closing) chunk_.add(capture::WindowEnd{});
    if (ending) chunk_.add(capture::ProcessEnd{end_status_.load()});
  }
  if (chunk_.empty()) return;
  write_chunk();

  const int64_t now_ns = monotonic_ns();
  if (segment_bytes_ >= kSegmentBytes || now_ns - segment_start_ns_ >= segment_length_ns_) {
    setup_.segment->store(current + 1, std::memory_order_relaxed);
    segment_bytes_ = 0;
    segment_start_ns_ = now_ns;
  }
}

void Writer::open_chunk(uint32_t segment) {
  const ClockAnchor now = Clock::anchor();
  info_.segment = segment;
  info_.now_ticks = now.ticks;
  info_.now_ns = now.ns;
  info_.dropped_records = setup_.pool->dropped();
  chunk_.add(info_);
  ++info_.sequence;
  chunk_.add(read_usage());
  if (segment >= segments_described_) {
    for (const auto& [key, value] : properties_) chunk_.add(capture::Property{key, value});
    segments_described_ = segment + 1;
  }
}

void Writer::write_chunk() {
  if (chunk_.empty()) return;
  const capture::Bytes bytes = chunk_.finish();
  segment_bytes_ += bytes.size();
  ForkGate::end_work();
  const int error = failed_ ? 0 : append_to_file(setup_.path, bytes, may_be_replaced_);
  ForkGate::begin_work();
  // A host that is briefly out of descriptors costs one chunk, which the reader counts as missing.
  if (error == 0 || error == EMFILE || error == ENFILE || error == EBADF) return;
  failed_ = true;
  warn(std::string("cannot write ") + setup_.path + " (" + std::strerror(error) +
       "); recording stops here and the program runs on");
}

}  // namespace opscope::record
