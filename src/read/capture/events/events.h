// Replays each thread's events into spans, and gathers what the readers of ops need to know about each split.
#pragma once

#include <functional>

#include "capture/device_records.h"
#include "capture/event_records.h"
#include "read/capture/events/graphs.h"

namespace opscope::read {

// A split whose ops are in a leader stream.
struct HostRun {
  uint32_t split = 0;
  uint32_t lane = 0;
  capture::Ticks begin = 0;
  capture::Ticks end = UINT64_MAX;  // as it stays if the program died in the split
  std::optional<uint32_t> entries;  // likewise
  bool has_barriers = false;
};

struct NodeStep {
  uint32_t node = 0;
  capture::Ticks start = 0;
  capture::Ticks end = 0;
  capture::Ticks wait_cost = 0;
};

// One device's share of a round of a tensor split, or of the all-reduce after it.
struct QueuedPart {
  model::Span span;  // like that of a split, and likewise with the host's times at first
  uint64_t queue = 0;
  model::StringId backend{};
  model::GraphId graph;
  bool is_all_reduce = false;
  std::optional<capture::DeviceSplit> stamped;
};

// Something that a thread did with a device's queue. The span's times are still the host's.
struct QueueEvent {
  uint32_t span = 0;
  uint64_t queue = 0;  // the backend's handle
  model::StringId backend{};
  std::optional<capture::DeviceSplit> stamped;
  std::vector<NodeStep> steps = {};
  std::vector<QueuedPart> parts = {};  // of a sampled tensor split, in the order of their calls
};

// Given a split's span.
using WantsOps = std::function<bool(model::SpanId)>;

struct ProcessEvents {
  std::vector<HostRun> host_runs;
  std::vector<QueueEvent> queue_events;
};

ProcessEvents read_events(const RecordedProcess& process, const GraphIds& graphs, model::Trace& trace);

// The track with this name in this process, which is added if need be.
uint16_t find_track(model::Trace& trace, uint32_t process, std::string_view name, bool on_device);

}  // namespace opscope::read
