#include "record/core/session.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "capture/settings.h"
#include "record/core/fork_gate.h"
#include "record/core/profile_switch.h"
#include "record/core/thread_id.h"
#include "record/core/writer.h"

namespace opscope::record {
namespace {

enum class State : uint8_t { kOff, kConfigured, kStarting, kStarted };

// Never destroyed: the host's static destructors may still call in.
struct Session {
  explicit Session(std::span<Block> blocks) : pool(blocks) {}
  BlockPool pool;
  std::array<Lane, kMaxLanes> lanes;
  Writer* writer = nullptr;
  pid_t pid = getpid();
};

struct Reservation {
  std::atomic<void*> memory;
  size_t bytes;
};

std::atomic<State> state = State::kOff;
std::array<char, PATH_MAX> output_path{};
Session* session = nullptr;
pthread_key_t lane_key;
uint32_t forks = 0;
std::array<std::atomic<void (*)(Lane&)>, 8> harvesters{};
std::array<Reservation, 16> reservations{};
std::atomic<size_t> reservation_count = 0;
constinit thread_local bool has_named_thread = false;
constinit thread_local bool began_outside_window = false;
// While a leased session runs, what to call at its end.
std::atomic<void (*)()> after_lease = nullptr;
bool is_leased = false;

void release_lane(void* /*lane*/) {
  if (Lane* lane = std::exchange(detail::this_lane, nullptr)) lane->taken.store(false, std::memory_order_release);
}

Lane* enter_lane(bool may_change_segment) {
  Lane* lane = current_lane();
  if (!lane) return nullptr;
  const bool new_segment = may_change_segment && lane->segment != current_segment();
  if (new_segment) {
    lane->segment = current_segment();
    lane->events.move_to_segment(lane->segment);
  }
  if (!std::exchange(has_named_thread, true) || new_segment) lane->events.add(capture::ThreadInfo{thread_id()});
  return lane;
}

void harvest() {
  Lane* lane = has_notes() || harvesters[0].load() ? enter_lane(true) : nullptr;
  if (!lane) return;
  write_notes(*lane);
  for (const auto& slot : harvesters) {
    if (const auto harvester = slot.load(std::memory_order_acquire)) harvester(*lane);
  }
}

void* map_memory(void* at, size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void* memory = mmap(at, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return memory;
}

// The child has no writer, and must not write the parent's records again.
void reset_in_child() {
  ForkGate::after_fork_in_child();
  detail::known_thread_id = 0;
  if (state.load() == State::kOff) return;
  detail::recording.store(false);
  detail::segment.store(0);
  detail::this_lane = nullptr;
  has_named_thread = false;
  session = nullptr;
  ++forks;
  for (auto& harvester : harvesters) harvester.store(nullptr);
  for (Reservation& reservation : reservations) {
    if (void* memory = reservation.memory.load()) map_memory(memory, reservation.bytes);
  }
  Clock::start();
  // Only the process that was attached to is recorded.
  after_lease.store(nullptr);
  state.store(is_leased ? State::kOff : State::kConfigured);
}

bool start_writer(const Window& window, void (*when_done)()) {
  constexpr size_t kPoolBytes = BlockPool::kMaxBlocks * sizeof(Block);
  static void* const memory = reserve_memory(kPoolBytes + sizeof(Session));
  if (memory && !session) {
    void* after_pool = static_cast<char*>(memory) + kPoolBytes;
    session = new (after_pool) Session({static_cast<Block*>(memory), BlockPool::kMaxBlocks});
    session->writer = new (std::nothrow) Writer({output_path.data(), &session->pool, &detail::segment, harvest});
  }
  return session && session->writer && session->writer->start(window, when_done);
}

void start_session() {
  const int host_errno = errno;
  const bool has_output = create_profile_capture(output_path);
  const bool started = has_output && start_writer(Window::from_settings(), nullptr);
  if (!started && has_output) warn("there is no memory or thread to spare, so nothing is recorded");
  state.store(started ? State::kStarted : State::kOff, std::memory_order_release);
  errno = host_errno;
}

bool prepare_process() {
  if (pthread_key_create(&lane_key, release_lane) != 0) return false;
  Clock::start();
  pthread_atfork(ForkGate::before_fork, ForkGate::after_fork_in_parent, reset_in_child);
  return true;
}

__attribute__((destructor)) void end_at_exit() {
  flush_before_profile();
  end_process(0);
}

}  // namespace

Lane* detail::claim_lane() {
  for (uint32_t index = 0; index < kMaxLanes; ++index) {
    Lane& lane = session->lanes[index];
    if (lane.taken.load(std::memory_order_relaxed) || lane.taken.exchange(true, std::memory_order_acquire)) continue;
    if (!lane.opened) {
      lane.events.open(session->pool, index, capture::StreamKind::kEvents);
      lane.leader.open(session->pool, index, capture::StreamKind::kLeader);
      lane.worker.open(session->pool, index, capture::StreamKind::kWorker);
      lane.api.open(session->pool, index, capture::StreamKind::kApi);
      lane.opened = true;
    }
    pthread_setspecific(lane_key, &lane);
    return this_lane = &lane;
  }
  session->pool.count_dropped();
  return nullptr;
}

bool configure_session() {
  const char* path = std::getenv(capture::kOutputVariable);
  if (!path || !*path) path = configure_profile_switch() ? "/" : nullptr;
  if (!path) return false;
  // The program may change its directory later.
  std::array<char, PATH_MAX> directory{};
  if (path[0] != '/' && !getcwd(directory.data(), directory.size())) return false;
  const int length =
      std::snprintf(output_path.data(), output_path.size(), "%s%s%s", directory.data(), directory[0] ? "/" : "", path);
  if (static_cast<size_t>(length) >= output_path.size() || !prepare_process()) return false;
  state.store(State::kConfigured);
  return true;
}

bool is_session_idle() { return is_leased ? after_lease.load() == nullptr : state.load() == State::kOff; }

bool start_leased_session(const char* path, void (*when_done)()) {
  if (std::strlen(path) >= output_path.size() || (!is_leased && !prepare_process())) return false;
  is_leased = true;
  std::strncpy(output_path.data(), path, output_path.size() - 1);
  after_lease.store(when_done);
  const auto finish = [] {
    after_lease.load()();
    after_lease.store(nullptr);
  };
  const bool started = start_writer(Window::leased(output_path.data()), finish);
  if (started) state.store(State::kStarted, std::memory_order_release);
  if (!started) after_lease.store(nullptr);
  return started;
}

Lane* begin_activity(bool outermost) {
  State expected = State::kConfigured;
  if (state.load(std::memory_order_acquire) == expected && state.compare_exchange_strong(expected, State::kStarting)) {
    start_session();
  }
  // Another thread is starting the session, which takes well under a millisecond and happens once.
  while (state.load(std::memory_order_acquire) == State::kStarting) sched_yield();

  if (outermost) began_outside_window = !detail::accepting.load(std::memory_order_acquire);
  return began_outside_window ? nullptr : enter_lane(outermost);
}

void add_harvester(void (*harvest)(Lane& lane)) {
  for (auto& slot : harvesters) {
    void (*seen)(Lane&) = nullptr;
    if (slot.compare_exchange_strong(seen, harvest) || seen == harvest) return;
  }
}

void end_process(int status) {
  // A child of vfork shares this memory, and must not end its parent's recording.
  if (state.load(std::memory_order_acquire) != State::kStarted || session->pid != getpid()) return;
  const int host_errno = errno;
  session->writer->flush_and_mark_end(status);
  render_profile(output_path.data());
  errno = host_errno;
}

void flush_capture(bool wait) {
  if (state.load(std::memory_order_acquire) != State::kStarted || session->pid != getpid()) return;
  const int host_errno = errno;
  wait ? session->writer->flush_and_wait() : session->writer->wake();
  errno = host_errno;
}

void* reserve_memory(size_t bytes) {
  const size_t index = reservation_count.fetch_add(1);
  void* memory = index < reservations.size() ? map_memory(nullptr, bytes) : nullptr;
  if (!memory) return nullptr;
  reservations[index].bytes = bytes;
  reservations[index].memory.store(memory);
  return memory;
}

uint32_t fork_generation() { return forks; }

}  // namespace opscope::record
