// What was seen of a process from outside: samples of its call stacks, and readings of sensors.
#pragma once

#include <optional>
#include <tuple>

#include "model/ids.h"
#include "model/strings.h"

namespace opscope::model {

// A function, as it was called by another frame's.
struct Frame {
  FrameId caller;       // which stands before it; kNone for the outermost that is known
  StringId function{};  // empty if no symbol covers it
  StringId module{};
  StringId source{};  // a file and a line; only in an innermost frame

  auto key() const { return std::tuple(uint32_t{caller}, function, module, source); }
};

enum class Counted : uint8_t { kCpuNs, kCycles, kInstructions, kCacheMisses, kPageFaults };
constexpr size_t kCountedKinds = 5;

// A thread has used up another `weight` of what is counted.
struct StackSample {
  int64_t time_ns = 0;
  int64_t weight = 0;
  FrameId frame;  // the innermost; kNone unless CPU time is counted
  ProcessId process = 0;
  uint32_t thread = 0;
  uint32_t track = kNone;  // the thread's, if it has one
  Counted counted = Counted::kCpuNs;
};

// NVML's bits for what holds a GPU's clock down, other than being idle or a setting of the user's.
namespace clock_reason {
constexpr uint64_t kPowerLimit = 0x4;
constexpr uint64_t kHardwareSlowdown = 0x8;
constexpr uint64_t kHeat = 0x20 | 0x40;
constexpr uint64_t kPowerSupply = 0x80;
constexpr uint64_t kThrottling = kPowerLimit | kHardwareSlowdown | kHeat | kPowerSupply;
}  // namespace clock_reason

// Of a GPU, or of a processor's package.
struct SensorReading {
  int64_t time_ns = 0;
  ProcessId process = 0;
  StringId sensor{};
  bool is_gpu = false;
  bool is_surely_used = false;   // by the process; for a GPU only
  std::optional<double> joules;  // since some earlier time
  std::optional<double> watts;
  std::optional<double> clock_mhz;
  std::optional<double> top_clock_mhz;
  std::optional<double> memory_clock_mhz;
  std::optional<double> celsius;
  std::optional<double> used_bytes;
  std::optional<uint64_t> throttling;  // bits of `clock_reason`
};

// The energy from one reading to a later one. Nothing if they are too far apart to say when it was used.
inline std::optional<double> joules_between(const SensorReading& before, const SensorReading& after) {
  constexpr int64_t kLongestPauseNs = 3'000'000'000;
  const int64_t ns = after.time_ns - before.time_ns;
  if (ns <= 0 || ns > kLongestPauseNs) return std::nullopt;
  if (before.joules && after.joules && *after.joules >= *before.joules) return *after.joules - *before.joules;
  if (before.watts && after.watts) return (*before.watts + *after.watts) / 2 * static_cast<double>(ns) / 1e9;
  return std::nullopt;
}

}  // namespace opscope::model
