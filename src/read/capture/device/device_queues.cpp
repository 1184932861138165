#include "read/capture/device/device_queues.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/backend_names.h"
#include "read/capture/device/awaited_ends.h"
#include "read/capture/device/queue.h"
#include "read/capture/device/tensor_splits.h"

namespace opscope::read {
namespace {

using capture::stamp::kEnd;
using capture::stamp::kFirstOpEnd;
using capture::stamp::kStart;
using model::SpanKind;

// Between ops, each stamp is launched after the op's first kernel. While the device keeps up, these bounds are tight.
void saw_launches(const TickClock& host, const capture::DeviceSplit& split, const DeviceRecords& records,
                  const std::vector<int64_t>& stamps, DeviceClock& clock) {
  const auto steps = records.launch_steps.find(split.ticket);
  if (steps == records.launch_steps.end() || stamps.size() != kFirstOpEnd + steps->second.size()) return;
  capture::Ticks launched = split.submitted;
  for (size_t op = 0; op < steps->second.size(); ++op) {
    const int64_t stamp = stamps[kFirstOpEnd + op];
    launched += steps->second[op];
    if (stamp >= stamps[kStart] && stamp <= stamps[kEnd]) clock.saw_submitted(stamp, host.ns(launched));
  }
}

DeviceClocks align_clocks(const RecordedProcess& process, const DeviceRecords& records,
                          const std::vector<QueueEvent>& events, const model::Trace& trace) {
  DeviceClocks clocks;
  // OpenCL reads the device's clock during the call that queues a command.
  const auto saw_commands = [&](const std::vector<capture::QueueCommand>& commands) {
    for (const capture::QueueCommand& command : commands) {
      const auto queued_ns = static_cast<int64_t>(command.queued_ns);
      clocks[command.device].saw_submitted(queued_ns, process.clock.ns(command.called));
      clocks[command.device].saw_finished(queued_ns, process.clock.ns(command.called + command.call_duration));
    }
  };
  saw_commands(records.loose_commands);
  for (const auto& [ticket, commands] : records.commands) saw_commands(commands);
  // What a wait for each backend will have waited for: the last stamp of each of its devices, and the least that the
  // copies queued since then can have taken.
  struct Awaited {
    std::map<uint32_t, int64_t> end_of_device;
    int64_t copying_ns = 0;
  };
  std::map<uint64_t, Awaited> awaited;
  const auto saw_stamps = [&](const capture::DeviceSplit& split, const std::vector<int64_t>& stamps, uint64_t queue) {
    DeviceClock& clock = clocks[split.device];
    if (split.start_stamped) {
      clock.saw_submitted(stamps[kStart], process.clock.ns(split.submitted));
      saw_launches(process.clock, split, records, stamps, clock);
    }
    int64_t& end = awaited[queue].end_of_device[split.device];
    end = std::max(end, stamps[kEnd]);
    awaited[queue].copying_ns = 0;
  };
  for (const QueueEvent& event : events) {
    const model::Span& span = trace.spans[event.span];
    for (const QueuedPart& part : event.parts) {
      if (const auto* stamps = stamps_of(part, records)) saw_stamps(*part.stamped, *stamps, event.queue);
    }
    const auto last = awaited.find(event.queue);
    if (const auto* stamps = stamps_of(event, records)) {
      saw_stamps(*event.stamped, *stamps, event.queue);
    } else if (last != awaited.end() && span.kind == SpanKind::kCopy) {
      const model::Copy& copy = trace.copies[span.subject];
      if (copy.direction != model::Direction::kDeviceToDevice)
        last->second.copying_ns += copy.bytes / kFastLinkBytesPerNs;
    } else if (last != awaited.end() && span.kind == SpanKind::kWait) {
      const int64_t copying_ns = last->second.copying_ns;
      // Of several devices, only the last to finish ends the wait, and it is not known which that was.
      const bool is_prompt =
          span.duration_ns > kBriefNs && copying_ns < kBriefNs && last->second.end_of_device.size() == 1;
      for (const auto& [device, end] : last->second.end_of_device)
        clocks[device].saw_finished(end, span.end_ns() - copying_ns, is_prompt);
      awaited.erase(last);
    }
  }
  for (auto& [device, clock] : clocks) clock.solve();
  return clocks;
}

// For each event, when the next wait for its queue ended.
std::vector<int64_t> next_wait_ends_ns(const std::vector<QueueEvent>& events, const model::Trace& trace) {
  std::vector<int64_t> ends_ns(events.size());
  std::map<uint64_t, int64_t> next_of_queue;
  for (size_t i = events.size(); i-- > 0;) {
    int64_t& next_ns = next_of_queue.try_emplace(events[i].queue, INT64_MAX).first->second;
    if (const model::Span& span = trace.spans[events[i].span]; span.kind == SpanKind::kWait) next_ns = span.end_ns();
    ends_ns[i] = next_ns;
  }
  return ends_ns;
}

}  // namespace

DeviceClocks place_on_devices(const RecordedProcess& process, const DeviceRecords& records,
                              std::vector<QueueEvent>& events, model::Trace& trace) {
  std::ranges::stable_sort(events, {}, [&](const QueueEvent& event) { return trace.spans[event.span].start_ns; });
  DeviceClocks clocks = align_clocks(process, records, events, trace);
  const AwaitedEnds awaited_ends(events, records, clocks, trace);
  const std::vector<int64_t> wait_ends_ns = next_wait_ends_ns(events, trace);
  std::map<std::pair<uint64_t, model::StringId>, Queue> queues;
  QueueNumbers numbers = process.queue_numbers;
  const auto queue_of = [&](uint64_t handle, model::StringId backend) -> Queue& {
    if (const auto known = queues.find({handle, backend}); known != queues.end()) return known->second;
    const std::string name =
        fmt::format("{} queue {}", trace.strings[backend], numbers.number_of(handle, trace.strings[backend]));
    return queues
        .try_emplace({handle, backend}, trace, find_track(trace, process.index, name, true),
                     model::is_rpc_server(trace.strings[backend]))
        .first->second;
  };
  std::map<model::StringId, uint32_t> latest_split_of_backend;
  // Nothing unless the event is a copy from a device whose split has its time already.
  const auto source_done_ns = [&](const QueueEvent& event) -> std::optional<int64_t> {
    const model::Span& span = trace.spans[event.span];
    if (span.kind != SpanKind::kCopy) return std::nullopt;
    const auto source = latest_split_of_backend.find(trace.copies[span.subject].source);
    if (source == latest_split_of_backend.end()) return std::nullopt;
    const model::Span& split = trace.spans[source->second];
    return split.parent == span.parent && split.method != model::Method::kHostClock ? std::optional(split.end_ns())
                                                                                    : std::nullopt;
  };
  std::set<uint64_t> busy_queues;  // with a split that was not waited for
  for (QueueEvent& event : events) {
    Queue& queue = queue_of(event.queue, event.backend);
    const bool was_idle = !busy_queues.contains(event.queue);
    if (const model::Span& span = trace.spans[event.span]; span.kind == SpanKind::kSplit) {
      busy_queues.insert(event.queue);
      latest_split_of_backend[event.backend] = event.span;
      trace.splits[span.split()].submitted_ns =
          event.stamped ? process.clock.ns(event.stamped->submitted) : span.start_ns;
    }
    for (QueuedPart& part : event.parts) part.span.track = queue_of(part.queue, part.backend).track();
    const std::optional<Interval> of_parts =
        event.parts.empty() ? std::nullopt : place_parts(event.parts, was_idle, process.clock, records, clocks);
    if (!of_parts && !event.parts.empty()) {
      event.parts.clear();
      if (trace.owns(event.span)) trace.run.count_lost("splits_without_stamps", 1);
    }
    if (trace.spans[event.span].kind == SpanKind::kWait) {
      busy_queues.erase(event.queue);
      queue.settle(trace.spans[event.span].end_ns());
    } else if (const std::optional<int64_t> done_ns = source_done_ns(event)) {
      queue.add_peer_copy(event.span, *done_ns);
    } else if (of_parts) {
      queue.add_timed(event.span, of_parts->start_ns, of_parts->end_ns - of_parts->start_ns,
                      model::Method::kDeviceStamps);
    } else if (!event.steps.empty()) {
      const int64_t start_ns = process.clock.ns(event.steps.front().start);
      queue.add_timed(event.span, start_ns, std::max<int64_t>(process.clock.ns(event.steps.back().end) - start_ns, 0),
                      model::Method::kStepped);
    } else if (const auto* stamps = stamps_of(event, records)) {
      const int64_t first = (*stamps)[event.stamped->start_stamped ? kStart : kEnd];
      // However well the clocks are aligned, nothing happens before it was asked for.
      const int64_t submitted_ns = process.clock.ns(event.stamped->submitted);
      const int64_t first_ns = std::clamp(first + clocks.at(event.stamped->device).offset_ns(first), submitted_ns,
                                          submitted_ns + int64_t{1'000'000'000'000'000});
      if (event.stamped->start_stamped) {
        queue.add_stamped(event.span, submitted_ns, first_ns, (*stamps)[kEnd] - first);
      } else {
        queue.add_timed_end(event.span, submitted_ns, first_ns);
      }
    } else if (event.stamped && event.stamped->ticket == 0) {
      queue.add_unstamped(event.span, process.clock.ns(event.stamped->submitted), awaited_ends.of(event.span),
                          wait_ends_ns[static_cast<size_t>(&event - events.data())]);
    } else {
      if (event.stamped && trace.owns(event.span)) trace.run.count_lost("splits_without_stamps", 1);
      queue.add_untimed(event.span);
    }
  }
  for (auto& [key, queue] : queues) queue.finish();
  return clocks;
}

}  // namespace opscope::read
