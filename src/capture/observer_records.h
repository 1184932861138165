// What opscope has seen of a process from outside: samples of its call stacks, and readings of the machine's sensors.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

// The lane whose events stream holds these records. No thread has it.
constexpr uint32_t kObserverLane = 513;

// A function as it was called by another frame's. Each segment defines the frames that its samples use, callers first.
// A number means the same frame for the whole life of the process.
struct StackFrame {
  static constexpr Tag kTag = Tag::kStackFrame;
  uint32_t frame = 0;         // from 1
  uint32_t caller = 0;        // 0 for the outermost that could be found
  std::string_view function;  // empty if no symbol covers the address
  std::string_view module;    // a file's name without its folder, or `kernel`
  std::string_view source;    // `quants.c:712`; only in an innermost frame
  void fields(auto& io) { io(frame, caller, function, module, source); }
};

enum class Counted : uint8_t { kCpuNs = 0, kCycles = 1, kInstructions = 2, kCacheMisses = 3, kPageFaults = 4 };

// A thread has used up another `weight` of what is counted.
struct StackSample {
  static constexpr Tag kTag = Tag::kStackSample;
  Ticks time = 0;
  uint32_t tid = 0;  // as in ThreadInfo
  Counted counted = Counted::kCpuNs;
  uint64_t weight = 0;
  uint32_t frame = 0;  // the innermost; only samples of CPU time have one
  void fields(auto& io) { io(time, tid, counted, weight, frame); }
};

// Of a GPU, or of a processor's package. A negative figure is unknown.
struct SensorReading {
  static constexpr Tag kTag = Tag::kSensorReading;
  Ticks time = 0;
  std::string_view sensor;
  bool is_gpu = false;
  bool is_surely_used = false;  // the driver lists the process among this GPU's users
  int64_t energy_mj = -1;       // since some earlier time, which is the same for the whole run
  int64_t power_mw = -1;
  int64_t clock_mhz = -1;
  int64_t top_clock_mhz = -1;
  int64_t memory_clock_mhz = -1;
  int64_t celsius = -1;
  int64_t used_bytes = -1;
  int64_t clock_reasons = -1;  // NVML's bits for why the clock is below its top
  void fields(auto& io) {
    io(time, sensor, is_gpu, is_surely_used, energy_mj, power_mw, clock_mhz, top_clock_mhz, memory_clock_mhz, celsius,
       used_bytes, clock_reasons);
  }
};

}  // namespace opscope::capture
