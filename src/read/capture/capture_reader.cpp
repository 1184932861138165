#include "read/capture/capture_reader.h"

#include <algorithm>

#include "capture/chunk.h"
#include "read/capture/api_calls.h"
#include "read/capture/device_ops.h"
#include "read/capture/device_queues.h"
#include "read/capture/experiments.h"
#include "read/capture/host_ops.h"
#include "read/capture/loose_commands.h"
#include "read/capture/stepped_ops.h"

namespace opscope::read {

// Any chunk will do, so that a capture whose beginning is lost still opens.
bool is_capture(std::span<const uint8_t> head) {
  const std::string_view text(reinterpret_cast<const char*>(head.data()), head.size());
  return text.find(capture::kMagic) != std::string_view::npos || capture::kMagic.starts_with(text);
}

model::Trace read_capture(std::span<const uint8_t> bytes, const Progress& progress) {
  constexpr double kUnpackingShare = 0.3;
  model::Trace trace;
  trace.run.source = "opscope";
  const Recording recording =
      split_into_streams(bytes, trace.run, [&](double done) { progress(kUnpackingShare * done); });
  reserve_host_ops(recording, trace);
  GraphStore graphs(trace);
  GroupStore groups(trace);
  for (const RecordedProcess& process : recording.processes) {
    ProcessEvents events = read_events(process, graphs.read_definitions(process), trace);
    read_host_ops(process, std::move(events.host_runs), groups, trace, [&](double done) {
      progress(kUnpackingShare +
               (1 - kUnpackingShare) * (process.index + done) / static_cast<double>(recording.processes.size()));
    });
    const DeviceRecords records(process);
    const DeviceClocks clocks = place_on_devices(process, records, events.queue_events, trace);
    read_device_ops(process, records, events.queue_events, groups, trace);
    read_stepped_ops(process, events.queue_events, groups, trace);
    read_loose_commands(process, records, clocks, !events.queue_events.empty(), graphs, groups, trace);
  }
  trace.declared.has_gaps = recording.is_window;
  read_api_calls(recording, trace);
  read_experiments(recording, trace);
  std::ranges::stable_sort(trace.marks, {}, &model::Mark::time_ns);
  return trace;
}

}  // namespace opscope::read
