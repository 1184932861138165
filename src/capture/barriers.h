// The compact streams in which CPU threads log each barrier that they pass.
//
// An entry is the varints `work + 1` and `wait`, in ticks since the previous entry's end; the thread that leads the
// graph adds a code. An entry that starts with 0 is a control: its kind and value follow.
#pragma once

#include <algorithm>

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

constexpr size_t kMaxBarrierEntryBytes = 3 * kMaxVarintBytes;

namespace barrier_code {
constexpr uint64_t kInsideOp = 0;   // a barrier in the middle of an op
constexpr uint64_t kUnnamedOp = 1;  // the end of nodes that bypassed the per-node hook: fused or empty
constexpr uint64_t kStart = 2;      // no barrier: the first op starts here
constexpr uint64_t kNode = 3;       // the end of one node; the excess is how many were passed over since the last
}  // namespace barrier_code

enum class Control : uint8_t {
  kPool = 1,         // the thread pool of the barriers that follow
  kThreadIndex = 2,  // ggml's number for this thread
  kExperts = 3,      // how many different experts the current op uses
};

// Both return the end of what they wrote. `clock` is the previous entry's end, and is advanced.
inline uint8_t* put_barrier(uint8_t* at, Ticks& clock, Ticks arrived, Ticks left) {
  // Counters of different cores may disagree by a tick.
  arrived = std::max(arrived, clock);
  left = std::max(left, arrived);
  at = put_varint(put_varint(at, arrived - clock + 1), left - arrived);
  clock = left;
  return at;
}
inline uint8_t* put_control(uint8_t* at, Control kind, uint64_t value) {
  return put_varint(put_varint(put_varint(at, 0), static_cast<uint64_t>(kind)), value);
}

}  // namespace opscope::capture
