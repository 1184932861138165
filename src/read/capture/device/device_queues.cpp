#include "read/capture/device/device_queues.h"

#include <fmt/format.h>

#include <algorithm>

#include "read/capture/device/awaited_ends.h"

namespace opscope::read {
namespace {

using capture::stamp::kEnd;
using capture::stamp::kFirstOpEnd;
using capture::stamp::kStart;
using model::SpanKind;

// From the call that launches a graph to its first kernel, on an idle device.
constexpr int64_t kLaunchLatencyNs = 10'000;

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
  // By the backend's handle: its last stamped split, and the least that the copies queued since then can have taken.
  std::map<uint64_t, std::pair<const QueueEvent*, int64_t>> awaited;
  for (const QueueEvent& event : events) {
    const model::Span& span = trace.spans[event.span];
    const auto last = awaited.find(event.queue);
    if (const auto* stamps = stamps_of(event, records)) {
      DeviceClock& clock = clocks[event.stamped->device];
      if (event.stamped->start_stamped) {
        clock.saw_submitted((*stamps)[kStart], process.clock.ns(event.stamped->submitted));
        saw_launches(process.clock, *event.stamped, records, *stamps, clock);
      }
      awaited[event.queue] = {&event, 0};
    } else if (last != awaited.end() && span.kind == SpanKind::kCopy) {
      const model::Copy& copy = trace.copies[span.subject];
      if (copy.direction != model::Direction::kDeviceToDevice) last->second.second += copy.bytes / kFastLinkBytesPerNs;
    } else if (last != awaited.end() && span.kind == SpanKind::kWait) {
      const auto& [split, copying_ns] = last->second;
      clocks[split->stamped->device].saw_finished((*stamps_of(*split, records))[kEnd], span.end_ns() - copying_ns,
                                                  span.duration_ns > kBriefNs && copying_ns < kBriefNs);
      awaited.erase(last);
    }
  }
  for (auto& [device, clock] : clocks) clock.solve();
  return clocks;
}

class Queue {
 public:
  Queue(model::Trace& trace, uint16_t track) : trace_(trace), track_(track) {}

  void add_untimed(uint32_t span) { untimed_.push_back(span); }

  void add_timed(uint32_t index, int64_t start_ns, int64_t duration_ns,
                 model::Method method = model::Method::kDeviceStamps) {
    settle(start_ns);
    move(index, start_ns, start_ns + duration_ns, method);
  }

  void add_timed_end(uint32_t index, int64_t submitted_ns, int64_t end_ns,
                     model::Method method = model::Method::kDeviceStamps) {
    const int64_t start_ns = std::min(earliest_start_ns(index, submitted_ns), end_ns);
    add_timed(index, start_ns, end_ns - start_ns, method);
  }

  // If the host did not see it end, it is taken to have been like the last run of its graph, or else the last split.
  void add_unstamped(uint32_t index, int64_t submitted_ns, std::optional<int64_t> end_ns, int64_t next_wait_end_ns) {
    const auto twin = last_ns_of_graph_.find(trace_.splits[trace_.spans[index].subject].graph);
    const int64_t duration_ns = twin == last_ns_of_graph_.end() ? last_split_ns_ : twin->second;
    const int64_t guess_ns = std::min(earliest_start_ns(index, submitted_ns) + duration_ns, next_wait_end_ns);
    add_timed_end(index, submitted_ns, std::max(end_ns.value_or(guess_ns), submitted_ns), model::Method::kInferred);
  }

  // Everything queued so far had finished by `done_ns`.
  void settle(int64_t done_ns) {
    double remaining = 0;
    for (const uint32_t index : untimed_) remaining += weight(trace_.spans[index]);
    for (const uint32_t index : untimed_) {
      const model::Span& span = trace_.spans[index];
      const int64_t start_ns = std::min(std::max(span.start_ns, free_ns_), done_ns);
      const double share = std::min(weight(span) / remaining, 1.0);
      remaining = std::max(remaining - weight(span), 1.0);
      move(index, start_ns, start_ns + static_cast<int64_t>(share * static_cast<double>(done_ns - start_ns)),
           model::Method::kInferred);
    }
    untimed_.clear();
  }

  // Work that nobody waited for is known only as far as its call.
  void finish() {
    if (!untimed_.empty()) settle(std::max(trace_.spans[untimed_.back()].end_ns(), free_ns_));
  }

 private:
  // Once it had been launched and the queue was free.
  int64_t earliest_start_ns(uint32_t index, int64_t submitted_ns) const {
    return std::max(std::min(submitted_ns + kLaunchLatencyNs, trace_.spans[index].end_ns()), free_ns_);
  }

  // Copies share their time by size. Next to a split that was not timed, they cannot be told apart and get next to
  // none.
  double weight(const model::Span& span) const {
    return span.kind == SpanKind::kCopy ? 1 + static_cast<double>(trace_.copies[span.subject].bytes) : 1e12;
  }

  void move(uint32_t index, int64_t start_ns, int64_t end_ns, model::Method method) {
    if (trace_.spans[index].kind == SpanKind::kSplit) {
      last_ns_of_graph_[trace_.splits[trace_.spans[index].subject].graph] = last_split_ns_ = end_ns - start_ns;
      model::Span submit = trace_.spans[index];
      submit.kind = SpanKind::kTask;
      submit.subject = static_cast<uint32_t>(trace_.strings.intern(model::task::kSubmit));
      trace_.spans.push_back(submit);
      // A graph lasts until the device has finished it.
      model::Span& graph = trace_.spans[submit.parent];
      graph.duration_ns = std::max(graph.end_ns(), end_ns) - graph.start_ns;
    }
    model::Span& span = trace_.spans[index];
    span.start_ns = start_ns;
    span.duration_ns = end_ns - start_ns;
    span.track = track_;
    span.method = method;
    free_ns_ = std::max(free_ns_, end_ns);
  }

  model::Trace& trace_;
  uint16_t track_;
  std::vector<uint32_t> untimed_;
  int64_t free_ns_ = 0;
  int64_t last_split_ns_ = 0;
  std::unordered_map<uint32_t, int64_t> last_ns_of_graph_;
};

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
  for (const QueueEvent& event : events) {
    auto entry = queues.find({event.queue, event.backend});
    if (entry == queues.end()) {
      const std::string& backend = trace.strings[event.backend];
      const std::string name = fmt::format("{} queue {}", backend, numbers.number_of(event.queue, backend));
      entry =
          queues.try_emplace({event.queue, event.backend}, trace, find_track(trace, process.index, name, true)).first;
    }
    Queue& queue = entry->second;
    if (trace.spans[event.span].kind == SpanKind::kWait) {
      queue.settle(trace.spans[event.span].end_ns());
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
        queue.add_timed(event.span, first_ns, (*stamps)[kEnd] - first);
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
