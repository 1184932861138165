#include "record/api/calls.h"

#include "record/api/name_cache.h"
#include "record/core/session.h"
#include "record/core/thread_id.h"
#include "record/os/system.h"

namespace opscope::record::api {
namespace {

using capture::put_varint;
using capture::api::Form;
using capture::api::Kind;
using capture::api::put_head;

constexpr size_t kShortEntryBytes = 3 * capture::kMaxVarintBytes;
constexpr size_t kLongEntryBytes =
    capture::api::kNamesPerCall * capture::api::kMaxNameBytes + 16 * capture::kMaxVarintBytes;
// A thread can fill the pool sooner than the writer would wake by itself.
constexpr uint32_t kBlocksPerWake = 64;
// A scope is its thread's number, and below that how many scopes the thread had begun.
constexpr unsigned kCountBits = 40;

struct LaneState {
  uint64_t thread;  // the number of the one whose block is open
  NameCache names;
};

struct ThisThread {
  opscope_scope latest = 0;
  const Lane* lane = nullptr;
  LaneState* state = nullptr;
  volatile bool busy = false;
};

LaneState* lane_states = nullptr;
std::atomic<uint64_t> threads_seen = 0;
std::atomic<uint32_t> blocks_taken = 0;
std::atomic<uint64_t> interrupting_calls = 0;
std::atomic<Ticks> shutdown_ticks = 0;
constinit thread_local ThisThread me;

__attribute__((noinline, cold)) Stream* start_block() {
  Lane* lane = begin_activity(false);
  if (!lane) return nullptr;
  if (me.latest == 0) me.latest = (threads_seen.fetch_add(1) % ((1 << (64 - kCountBits)) - 1) + 1) << kCountBits;
  Stream& stream = lane->api;
  stream.clock() = std::max(stream.clock(), Clock::now());
  stream.move_to_segment(current_segment());
  if (!stream.next_block()) return nullptr;
  me.lane = lane;
  me.state = &lane_states[stream.lane()];
  me.state->thread = me.latest >> kCountBits;
  me.state->names.forget_all();
  const uint64_t begun = me.latest & ((uint64_t{1} << kCountBits) - 1);
  stream.commit(put_varint(put_varint(put_head(stream.position(), Kind::kThread), thread_id()), begun));
  if (blocks_taken.fetch_add(1, std::memory_order_relaxed) % kBlocksPerWake == kBlocksPerWake - 1) flush_capture(false);
  return &stream;
}

// Keeps a signal's handler from writing into the middle of an entry.
struct Busy {
  Busy() {
    me.busy = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ~Busy() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    me.busy = false;
  }
};

// The thread's stream, if its block can take the entry.
__attribute__((always_inline)) inline Stream* open_stream(size_t bytes) {
  Lane* lane = current_lane();
  if (!lane || lane != me.lane || me.state->thread != me.latest >> kCountBits) return nullptr;
  return lane->api.room() >= bytes && lane->api.segment() == current_segment() ? &lane->api : nullptr;
}

// Calls `write(at, ticks since the last entry)`, which returns the end of what it wrote.
template <class Write>
__attribute__((always_inline)) inline void add_entry(size_t bytes, Write&& write) {
  if (me.busy) {
    interrupting_calls.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  const Busy busy;
  Stream* stream = open_stream(bytes);
  // Counters of different cores may disagree by a tick.
  Ticks ticks = stream ? std::max(Clock::now(), stream->clock()) - stream->clock() : 0;
  if (!stream || ticks >= Block::kLongestLeapTicks) {
    stream = start_block();
    ticks = 0;
  }
  if (!stream) return;
  stream->clock() += ticks;
  stream->commit(write(stream->position(), ticks));
}

__attribute__((noinline)) opscope_scope add_call(Kind kind, const opscope_call_& call) {
  opscope_scope scope = 0;
  add_entry(kLongEntryBytes, [&](uint8_t* at, Ticks ticks) {
    std::array<uint32_t, capture::api::kNamesPerCall> numbers{};
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = me.state->names.number_of(call.texts[i], at);
    at = put_varint(put_head(at, kind), ticks);
    for (const uint32_t number : numbers) at = put_varint(at, number);
    size_t count = capture::api::kValuesPerCall;
    while (count > 0 && call.values[count - 1] == 0) --count;
    at = put_varint(at, count);
    for (size_t i = 0; i < count; ++i) at = put_varint(at, call.values[i]);
    if (begins_scope(kind)) scope = ++me.latest;
    return at;
  });
  return scope;
}

__attribute__((noinline)) opscope_scope begin_any_task(const char* name) {
  return add_call(Kind::kTask, {0, {name}, {}});
}

__attribute__((noinline)) void end_any(opscope_scope scope, uint64_t value) {
  if (scope >> kCountBits != me.latest >> kCountBits || scope > me.latest) {
    add_call(Kind::kForeignEnd, {});
    return;
  }
  add_entry(kShortEntryBytes, [&](uint8_t* at, Ticks ticks) {
    return put_varint(put_varint(put_head(at, Form::kEnd, me.latest - scope), ticks), value);
  });
}

// The two most common calls have short cuts, for when nothing is out of the ordinary.

opscope_scope begin_task(const char* name) {
  if (!me.busy && name) [[likely]] {
    const Busy busy;
    Stream* stream = open_stream(kShortEntryBytes);
    const uint32_t number = stream ? me.state->names.find(name) : NameCache::kUnknown;
    if (number != NameCache::kUnknown) [[likely]] {
      if (const Ticks ticks = Clock::now() - stream->clock(); ticks < Block::kLongestLeapTicks) [[likely]] {
        stream->clock() += ticks;
        stream->commit(put_varint(put_head(stream->position(), Form::kBeginTask, number), ticks));
        return ++me.latest;
      }
    }
  }
  return begin_any_task(name);
}

void end(opscope_scope scope, uint64_t value) {
  if (!me.busy && value == 0) [[likely]] {
    const Busy busy;
    if (Stream* stream = scope == me.latest ? open_stream(kShortEntryBytes) : nullptr) [[likely]] {
      if (const Ticks ticks = Clock::now() - stream->clock(); ticks < Block::kLongestLeapTicks) [[likely]] {
        stream->clock() += ticks;
        return stream->commit(put_head(stream->position(), Form::kEndLatest, ticks));
      }
    }
  }
  end_any(scope, value);
}

uint64_t handle(const opscope_call_* call);

opscope_recorder_ recorder = {1, begin_task, end, handle};

void set_recording(bool on) { __atomic_store_n(&recorder.recording, on ? 1 : 0, __ATOMIC_RELAXED); }

uint64_t handle(const opscope_call_* call) {
  const auto kind = static_cast<Kind>(call->kind);
  if (kind >= Kind::kPhase) return add_call(kind, *call);
  if (kind == Kind::kNow) return static_cast<uint64_t>(monotonic_ns());
  if (kind == Kind::kFlush) flush_capture(true);
  if (kind != Kind::kStart && kind != Kind::kStop) return 0;
  if (kind == Kind::kStop) add_call(kind, {});
  set_recording(kind == Kind::kStart);
  return 0;
}

void note_shutdown() {
  if (shutdown_ticks.load() != 0) return;
  // A tick of its own tells the calls before from those after.
  const Ticks before = Clock::now();
  while (Clock::now() == before) {
  }
  shutdown_ticks.store(before + 1);
}

// The first thing that exit does is to destroy its thread's variables.
struct ShutdownWatch {
  ~ShutdownWatch() { note_shutdown(); }
};

// Other libraries' destructors run after the recorder's, and their calls count too.
__attribute__((destructor)) void end_after_all_destructors() {
  if (!lane_states) return;
  note_shutdown();
  const auto finish = [](void* /*unused*/) {
    set_recording(false);
    if (blocks_taken.load() == 0) return;
    add_call(Kind::kShutdown, {0, {}, {shutdown_ticks.load(), interrupting_calls.load()}});
    end_process(0);
  };
  run_after_all_destructors(finish);
}

}  // namespace

const opscope_recorder_* open_recorder() {
  if (!lane_states) {
    lane_states = static_cast<LaneState*>(reserve_memory(kMaxLanes * sizeof(LaneState)));
    if (is_main_thread()) [[maybe_unused]]
      static thread_local const ShutdownWatch watch;
  }
  return lane_states ? &recorder : nullptr;
}

}  // namespace opscope::record::api
