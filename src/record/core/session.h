// The recording of this process: its start, its threads' lanes, fork and exit.
#pragma once

#include "record/core/notes.h"
#include "record/core/window.h"

namespace opscope::record {

constexpr size_t kMaxLanes = 512;

namespace detail {
inline std::atomic<uint32_t> segment = 0;
inline constinit thread_local Lane* this_lane = nullptr;
Lane* claim_lane();
}  // namespace detail

// Reads the settings. False if no capture was asked for. Threads and buffers wait for the first `begin_activity`,
// so that the shells and tools around a program stay as they are.
bool configure_session();

// For `opscope attach`: records for as long as the file is locked, then calls `when_done` on the writer's thread, and
// leaves no thread behind. It may be called again once the session is idle.
bool start_leased_session(const char* path, void (*when_done)());
bool is_session_idle();

inline uint32_t current_segment() { return detail::segment.load(std::memory_order_relaxed); }

// The calling thread's lane, or null if nothing is being recorded. Takes no lock and makes no system call.
inline Lane* current_lane() {
  if (!detail::recording.load(std::memory_order_acquire)) return nullptr;
  return detail::this_lane ? detail::this_lane : detail::claim_lane();
}

// Like `current_lane`, for threads that write events; it starts the recording if need be. The lane moves on to the
// current segment only if `outermost`, so that a span and the definitions it uses stay together. Likewise, what
// began outside the window is left out whole.
Lane* begin_activity(bool outermost);

// Runs on the writer's thread before each flush, to collect results that arrive on their own.
void add_harvester(void (*harvest)(Lane& lane));

// Writes everything out and marks the process as ended. Safe in a signal handler, and gives up after a short time.
void end_process(int status);

// Has the writer start on what has been recorded, and perhaps waits a short time for it to finish.
void flush_capture(bool wait);

// Zeroed address space that costs memory only once touched; null on failure. A forked child finds it zeroed again.
void* reserve_memory(size_t bytes);

// Counts forks, so that state derived from the parent's recording can be told from the child's.
uint32_t fork_generation();

}  // namespace opscope::record
