// Work that watches a command's processes from outside, beside their writer.
#pragma once

#include <functional>

#include "capture/wire.h"

namespace opscope::drain {
struct Region;
}

namespace opscope::launch {

// Hands whole records to the writer, at most `kMostObservedBytes` at a time. Any thread may call it.
using SendObserved = std::function<void(uint64_t process_key, uint32_t segment, capture::Bytes records)>;
constexpr size_t kMostObservedBytes = 32 << 10;

enum class Stacks : uint8_t {
  kOff,
  kSparse,  // of the threads that compute graphs, at a rate that fits the recorder's budget
  kDense,   // of all threads, with source lines and hardware counters
};

// Both functions may be empty.
struct Observer {
  // Runs in a process of its own, from when the first process is recorded until it is killed. So neither a crash nor a
  // stall in it costs the capture anything else.
  std::function<void(const drain::Region& region, const SendObserved& send)> watch;
  // Runs in the writer, for each process as its recording starts.
  std::function<void(uint32_t pid, uint64_t process_key)> on_process;
  Stacks stacks = Stacks::kOff;  // that `watch` samples
};

}  // namespace opscope::launch
