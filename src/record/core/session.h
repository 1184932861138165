// The recording of this process: its start, its threads' lanes, fork and exit.
#pragma once

#include "record/core/lane.h"

namespace opscope::record {

constexpr size_t kMaxLanes = 512;

namespace detail {
inline std::atomic<bool> recording = false;
inline std::atomic<uint32_t> segment = 0;
inline constinit thread_local Lane* this_lane = nullptr;
Lane* claim_lane();
}  // namespace detail

// Reads the settings. False if no capture was asked for. Threads and buffers wait for the first `begin_activity`,
// so that the shells and tools around a program stay as they are.
bool configure_session();

inline uint32_t current_segment() { return detail::segment.load(std::memory_order_relaxed); }

// The calling thread's lane, or null if nothing is being recorded. Takes no lock and makes no system call.
inline Lane* current_lane() {
  if (!detail::recording.load(std::memory_order_acquire)) return nullptr;
  return detail::this_lane ? detail::this_lane : detail::claim_lane();
}

// Like `current_lane`, for threads that write events; it starts the recording if need be. The lane moves on to the
// current segment only if `outermost`, so that a span and the definitions it uses stay together.
Lane* begin_activity(bool outermost);

// Tells the user, through the report, of something that could not be done. Each id is stored once.
void note(std::string_view id, std::string_view text);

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
