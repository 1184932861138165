// The compact stream in which a thread logs its calls of the C API. An empty scope takes three bytes.
//
// An entry is a series of varints. The low two bits of the first give its form, and the rest is its operand. Times are
// ticks since the previous entry. Each block starts with a `kThread` and defines its names again, so it stands alone.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture::api {

enum class Form : uint8_t {
  kBeginTask = 0,  // its name's number; then the time
  kEndLatest = 1,  // the time; ends the scope that the thread began last
  kEnd = 2,        // how many scopes the thread has begun since this one; then the time, and a value
  kOther = 3,      // a `Kind`; then for most the time, three names' numbers, a count and that many values
};
constexpr unsigned kFormBits = 2;

// From `kStart` on, these are the numbers of include/opscope/opscope.h. Each comment lists the names, then the values.
enum class Kind : uint32_t {  // NOLINT(performance-enum-size): the size of the header's field
  kThread = 0,                // only: its id, and how many scopes it has begun
  kName = 1,                  // only: a length and the text, which gets the next number from 1; 0 stands for null
  kStart = 2,
  kStop = 3,
  kFlush = 4,
  kNow = 5,
  kForeignEnd = 6,  // of a scope that this thread did not begin
  kShutdown = 7,    // ; when the process began to exit, calls dropped for interrupting another

  kPhase = 8,     // name
  kTask = 9,      // name, dtype; bytes
  kGraph = 10,    //
  kKernel = 11,   // name, dtype; node, ops + 1, bytes
  kCopy = 12,     // name; bytes, direction
  kLookup = 13,   // name, dtype. Its end's value is 1 for a miss and 2 for a hit.
  kCompile = 14,  // key, dtype. Its end's value is the code's size.

  kNode = 24,          // op, dtype; id, op code, bytes
  kLabel = 25,         // name; id, four extents
  kEdge = 26,          // ; node, input
  kFuse = 27,          // ; node, into
  kNodeFree = 28,      // ; id
  kHeapAlloc = 29,     // ; block, bytes
  kHeapFree = 30,      // ; block
  kPoolPlan = 31,      // ; pool, bytes
  kPoolCommit = 32,    // ; pool, bytes
  kPoolAlloc = 33,     // ; pool, offset, bytes
  kPoolFree = 34,      // ; pool, offset
  kCounter = 35,       // name; a double's bits
  kDeviceTask = 36,    // name, null, device; start and end on CLOCK_MONOTONIC
  kDeviceKernel = 37,  // name, dtype, device; start, end, and a kernel's values
  kDeviceCopy = 38,    // name, null, device; start, end, and a copy's values
};

constexpr bool begins_scope(Kind kind) { return kind >= Kind::kPhase && kind < Kind::kNode; }

constexpr size_t kNamesPerCall = 3;
constexpr size_t kValuesPerCall = 5;
constexpr size_t kMaxNameBytes = 1000;

inline uint8_t* put_head(uint8_t* at, Form form, uint64_t operand) {
  return put_varint(at, operand << kFormBits | static_cast<uint64_t>(form));
}
inline uint8_t* put_head(uint8_t* at, Kind kind) { return put_head(at, Form::kOther, static_cast<uint64_t>(kind)); }

}  // namespace opscope::capture::api
