#include "read/capture/observations.h"

#include <fmt/format.h>

#include "capture/observer_records.h"

namespace opscope::read {
namespace {

// Deeper frames than the sampler ever writes are from a damaged file.
constexpr uint32_t kDeepestFrame = 256;
constexpr uint64_t kHeaviestSample = uint64_t{1} << 36;

std::optional<double> unless_negative(int64_t value, double scale = 1) {
  return value < 0 ? std::nullopt : std::optional(static_cast<double>(value) * scale);
}

class ObservationReader {
 public:
  ObservationReader(const RecordedProcess& process, model::Trace& trace) : process_(process), trace_(trace) {}

  void operator()(const capture::StackFrame& frame) {
    const auto caller = frames_.find(frame.caller);
    const KnownFrame above = caller == frames_.end() ? KnownFrame() : caller->second;
    if (frame.frame == 0 || frames_.contains(frame.frame) || above.depth == kDeepestFrame) return;
    model::Strings& strings = trace_.strings;
    frames_[frame.frame] = {trace_.frames.add({above.id, strings.intern(frame.function), strings.intern(frame.module),
                                               strings.intern(frame.source)}),
                            above.depth + 1};
  }

  void operator()(const capture::StackSample& sample) {
    const bool has_stack = sample.counted == capture::Counted::kCpuNs;
    const auto frame = frames_.find(sample.frame);
    // Its frame's definition may have been in a chunk that is missing.
    if (sample.counted > capture::Counted::kPageFaults || (has_stack && frame == frames_.end())) return;
    trace_.samples.push_back({process_.clock.ns(sample.time),
                              static_cast<int64_t>(std::min(sample.weight, kHeaviestSample)),
                              has_stack ? frame->second.id : model::FrameId(), process_.index, sample.tid,
                              track_of(sample.tid), static_cast<model::Counted>(sample.counted)});
  }

  void operator()(const capture::SensorReading& reading) {
    trace_.readings.push_back({process_.clock.ns(reading.time), process_.index, trace_.strings.intern(reading.sensor),
                               reading.is_gpu, reading.is_surely_used, unless_negative(reading.energy_mj, 1e-3),
                               unless_negative(reading.power_mw, 1e-3), unless_negative(reading.clock_mhz),
                               unless_negative(reading.top_clock_mhz), unless_negative(reading.memory_clock_mhz),
                               unless_negative(reading.celsius), unless_negative(reading.used_bytes),
                               reading.clock_reasons < 0 ? std::nullopt
                                                         : std::optional(static_cast<uint64_t>(reading.clock_reasons) &
                                                                         model::clock_reason::kThrottling)});
  }

 private:
  struct KnownFrame {
    model::FrameId id = {};
    uint32_t depth = 0;
  };

  uint32_t track_of(uint32_t tid) {
    const auto [entry, is_new] = tracks_.try_emplace(tid, model::kNone);
    const std::string name = is_new ? fmt::format("thread {}", tid) : "";
    for (uint32_t track = 0; is_new && track < trace_.tracks.size(); ++track) {
      if (trace_.tracks[track].process == process_.index && trace_.strings[trace_.tracks[track].name] == name)
        entry->second = track;
    }
    return entry->second;
  }

  const RecordedProcess& process_;
  model::Trace& trace_;
  std::unordered_map<uint32_t, KnownFrame> frames_;
  std::unordered_map<uint32_t, uint32_t> tracks_;  // by thread
};

}  // namespace

void read_observations(const Recording& recording, model::Trace& trace) {
  using Records = capture::RecordSet<capture::StackFrame, capture::StackSample, capture::SensorReading>;
  for (const RecordedProcess& process : recording.processes) {
    const auto stream = process.events.find(capture::kObserverLane);
    if (stream == process.events.end()) continue;
    ObservationReader reader(process, trace);
    for (const StreamPiece& piece : stream->second.pieces) capture::for_each_record(Records(), piece.bytes, reader);
  }
  std::ranges::stable_sort(trace.samples, {}, &model::StackSample::time_ns);
  std::ranges::stable_sort(trace.readings, {}, &model::SensorReading::time_ns);
}

}  // namespace opscope::read
