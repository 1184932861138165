#include "record/core/session.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>
#include <utility>

#include "drain/block_reader.h"
#include "record/core/own_writer.h"
#include "record/core/process_facts.h"
#include "record/core/profile_switch.h"
#include "record/core/region_link.h"
#include "record/core/thread_id.h"
#include "record/core/warn.h"

namespace opscope::record {
namespace {

enum class State : uint8_t { kOff, kConfigured, kStarting, kStarted };

// Never destroyed: the host's static destructors may still call in.
struct Session {
  explicit Session(const RegionLink& link)
      : link(link), pool(link.region->claims, link.region->blocks, link.slot_index, link.slot->dropped_records) {}
  RegionLink link;
  BlockPool pool;
  std::array<Lane, kMaxLanes> lanes;
  uint32_t pid = process_id();  // 0 in a child that was forked without the handlers
};

std::atomic<State> state = State::kOff;
std::array<char, drain::kMaxPathBytes> output_path{};
Session* session = nullptr;
uint32_t forks = 0;
std::atomic<void (*)()> last_collector = nullptr;
constinit thread_local bool has_named_thread = false;
constinit thread_local bool began_outside_window = false;
// While a leased session runs, what to call at its end.
std::atomic<void (*)()> after_lease = nullptr;
std::atomic<uint32_t> leases = 0;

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

// The child is a process of its own to the writer, and must not write into its parent's blocks.
void reset_in_child() {
  detail::known_thread_id = 0;
  if (state.load() == State::kOff) return;
  detail::gate.store(&detail::closed_gate);
  detail::this_lane = nullptr;
  has_named_thread = false;
  session = nullptr;
  ++forks;
  last_collector.store(nullptr);
  forget_own_writer();
  check_pid_namespace_after_fork();
  zero_reserved_memory();
  Clock::of_process.start();
  // Only the process that was attached to is recorded.
  after_lease.store(nullptr);
  state.store(leases.load() > 0 ? State::kOff : State::kConfigured);
}

bool open_session(drain::Region& region, const drain::ProcessSetup& setup) {
  static void* const memory = reserve_memory(sizeof(Session));
  const std::optional<RegionLink> link = memory ? RegionLink::claim(region, setup) : std::nullopt;
  if (!link) return false;
  session = new (memory) Session(*link);
  publish_notes(*link->slot);
  detail::gate.store(&link->slot->gate, std::memory_order_release);
  return true;
}

bool open_session_in_own_region(const drain::ProcessSetup& setup) {
  static auto* const region = static_cast<drain::Region*>(reserve_memory(sizeof(drain::Region)));
  return region && open_session(*region, setup);
}

void start_session() {
  const int host_errno = errno;
  const drain::ProcessSetup setup = configured_setup();
  drain::Region* shared_region = map_launchers_region();
  bool started = shared_region && shared_region->has_writer() && open_session(*shared_region, setup);
  if (!started && create_profile_capture(output_path)) {
    started = open_session_in_own_region(setup) && start_own_writer(*session->link.region, output_path.data(), nullptr);
    if (!started) warn({"there is no memory or thread to spare, so nothing is recorded"});
  }
  state.store(started ? State::kStarted : State::kOff, std::memory_order_release);
  errno = host_errno;
}

// What an earlier lease has left over belongs to no capture, and the next needs all definitions anew.
void renew_session(const drain::ProcessSetup& setup) {
  const auto& [region, slot, slot_index] = session->link;
  drain::BlockReader(region->claims, region->blocks)
      .drain(slot_index, [](const capture::Piece& /*piece*/, uint32_t /*segment*/) {});
  slot->gate.segment.fetch_add(1);
  slot->setup.window_from_ns = setup.window_from_ns;
}

bool prepare_process() {
  Clock::of_process.start();
  remember_stderr();
  remember_command_line();
  return watch_threads_and_forks(release_lane, reset_in_child);
}

// A child of vfork shares this memory, and must not act on its parent's recording.
bool is_own_session() {
  return state.load(std::memory_order_acquire) == State::kStarted && session->pid == process_id();
}

__attribute__((destructor)) void end_at_exit() {
  flush_before_profile();
  end_process(0);
}

}  // namespace

Lane* detail::claim_lane() {
  if (session->pid == 0) return nullptr;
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
    watch_this_thread(&lane);
    return this_lane = &lane;
  }
  session->pool.count_dropped();
  return nullptr;
}

bool configure_session() {
  if (!find_output_path(output_path) || !prepare_process()) return false;
  watch_main_thread();
  join_launchers_region(output_path.data());
  state.store(State::kConfigured);
  return true;
}

uint32_t leases_started() { return leases.load(std::memory_order_relaxed); }

bool is_session_idle() { return leases.load() > 0 ? after_lease.load() == nullptr : state.load() == State::kOff; }

bool start_leased_session(const char* path, void (*when_done)()) {
  // Lets calls that began before the hooks were there come to their end.
  constexpr int64_t kSettlingNs = 100'000'000;
  if (std::strlen(path) >= output_path.size() || (leases.load() == 0 && !prepare_process())) return false;
  leases.fetch_add(1);
  std::strncpy(output_path.data(), path, output_path.size() - 1);
  drain::ProcessSetup setup = configured_setup();
  setup.window_from_ns = monotonic_ns() + kSettlingNs;
  setup.window_to_ns = INT64_MAX;
  if (session) renew_session(setup);
  if (!session && !open_session_in_own_region(setup)) return false;
  after_lease.store(when_done);
  const auto finish = [] {
    after_lease.load()();
    after_lease.store(nullptr);
  };
  const bool started = start_own_writer(*session->link.region, output_path.data(), finish);
  if (started) state.store(State::kStarted, std::memory_order_release);
  if (!started) after_lease.store(nullptr);
  return started;
}

drain::ProcessSlot* start_recording() {
  State now = state.load(std::memory_order_acquire);
  if (now == State::kConfigured && state.compare_exchange_strong(now, State::kStarting)) start_session();
  // Another thread is starting the session, which takes about a millisecond and happens once.
  while ((now = state.load(std::memory_order_acquire)) == State::kStarting) std::this_thread::yield();
  return now == State::kStarted ? session->link.slot : nullptr;
}

Lane* begin_activity(bool outermost) {
  if (state.load(std::memory_order_acquire) != State::kStarted) start_recording();
  if (outermost) began_outside_window = !gate().accepting.load(std::memory_order_acquire);
  return began_outside_window ? nullptr : enter_lane(outermost);
}

BorrowedLane::BorrowedLane() : lane_(gate().accepting.load(std::memory_order_acquire) ? current_lane() : nullptr) {
  if (!lane_ || had_lane_ || lane_->segment == current_segment()) return;
  lane_->segment = current_segment();
  lane_->events.move_to_segment(lane_->segment);
}

BorrowedLane::~BorrowedLane() {
  if (!had_lane_) release_lane(nullptr);
}

void collect_at_end(void (*collect)()) { last_collector.store(collect); }

void end_process(int status) {
  if (!is_own_session()) return;
  const int host_errno = errno;
  if (const auto collect = last_collector.load()) collect();
  session->link.slot->end_status.store(status);
  session->link.slot->ending.store(true);
  session->link.flush_and_wait();
  render_profile(output_path.data());
  errno = host_errno;
}

void flush_capture(bool wait) {
  if (!is_own_session()) return;
  const int host_errno = errno;
  wait ? session->link.flush_and_wait() : session->link.region->wake_writer();
  errno = host_errno;
}

uint32_t fork_generation() { return forks; }

}  // namespace opscope::record
