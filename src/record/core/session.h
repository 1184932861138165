// The recording of this process: its start, its threads' lanes, fork and exit.
#pragma once

#include "record/core/lane.h"
#include "record/core/memory.h"
#include "record/core/notes.h"

namespace opscope::record {

using drain::kMaxLanes;

namespace detail {
inline constinit drain::Gate closed_gate{};
inline constinit std::atomic<drain::Gate*> gate = &closed_gate;
inline constinit thread_local Lane* this_lane = nullptr;
Lane* claim_lane();
}  // namespace detail

// Reads the settings, and joins the launcher's region. False if no capture was asked for. All else waits for the first
// `begin_activity`, so that the shells and tools around a program stay as they are.
bool configure_session();

// For `opscope attach`: records for as long as the file is locked, then calls `when_done` on the writer's thread, and
// leaves no thread behind. It may be called again once the session is idle.
bool start_leased_session(const char* path, void (*when_done)());
bool is_session_idle();
// Each lease is a capture of its own, and needs its own first samples.
uint32_t leases_started();

// Starts the recording unless it has started. Null if there is none.
drain::ProcessSlot* start_recording();

inline drain::Gate& gate() { return *detail::gate.load(std::memory_order_acquire); }
inline uint32_t current_segment() { return gate().segment.load(std::memory_order_relaxed); }

// The calling thread's lane, or null if nothing is being recorded. Takes no lock and makes no system call.
inline Lane* current_lane() {
  if (!gate().recording.load(std::memory_order_acquire)) return nullptr;
  return detail::this_lane ? detail::this_lane : detail::claim_lane();
}

// Like `current_lane`, for threads that write events; it starts the recording if need be. The lane moves on to the
// current segment only if `outermost`, so that a span and the definitions it uses stay together. Likewise, what
// began outside the window is left out whole.
Lane* begin_activity(bool outermost);

// For a thread that writes one record now and then. A server has hundreds of those, which would use up the lanes.
class BorrowedLane {
 public:
  BorrowedLane();
  ~BorrowedLane();
  BorrowedLane(const BorrowedLane&) = delete;
  BorrowedLane& operator=(const BorrowedLane&) = delete;

  // Null if nothing is being recorded.
  Lane* get() const { return lane_; }

 private:
  bool had_lane_ = detail::this_lane != nullptr;
  Lane* lane_ = nullptr;
};

// Held during a call or graph that is being recorded, so that the window closes between them.
class OpenScope {
 public:
  explicit OpenScope(bool recorded) : recorded_(recorded) {
    if (recorded_) gate().open_scopes.fetch_add(1, std::memory_order_relaxed);
  }
  ~OpenScope() {
    if (recorded_) gate().open_scopes.fetch_sub(1, std::memory_order_relaxed);
  }
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;

 private:
  bool recorded_;
};

// `collect` runs as the process ends, perhaps in a signal handler, to record results that have arrived on their own.
void collect_at_end(void (*collect)());

// Has everything written and the process marked as ended. Safe in a signal handler, and gives up after a short time.
void end_process(int status);

// Has the writer start on what has been recorded, and perhaps waits a short time for it to finish.
void flush_capture(bool wait);

// Counts forks, so that state derived from the parent's recording can be told from the child's.
uint32_t fork_generation();

}  // namespace opscope::record
