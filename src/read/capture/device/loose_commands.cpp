#include "read/capture/device/loose_commands.h"

#include <fmt/format.h>

#include <algorithm>

#include "read/capture/device/kernels.h"

namespace opscope::read {
namespace {

using capture::CommandKind;
using capture::QueueCommand;
using model::kNone;
using model::SpanKind;

constexpr model::Method kMethod = model::Method::kKernelTrace;

class LooseReader {
 public:
  LooseReader(const RecordedProcess& process, const DeviceClocks& clocks, GraphStore& graphs, GroupStore& groups,
              model::Trace& trace)
      : process_(process), clocks_(clocks), graphs_(graphs), groups_(groups), trace_(trace), kernels_(trace) {}

  void add_task(const QueueCommand& command) {
    trace_.spans.push_back(
        span_of(command, SpanKind::kTask, kNone, static_cast<size_t>(trace_.strings.intern(command.name))));
  }

  void add_batch(std::span<const QueueCommand> batch) {
    const auto graph = static_cast<uint32_t>(trace_.spans.size());
    model::Span whole;
    whole.kind = SpanKind::kGraph;
    whole.start_ns = process_.clock.ns(batch.front().called);
    whole.track = find_track(trace_, process_.index, fmt::format("thread {}", batch.front().thread), false);
    trace_.spans.push_back(whole);
    uint32_t split = kNone;
    for (const QueueCommand& command : batch) {
      const int64_t end_ns =
          command.kind == CommandKind::kKernel ? add_kernel(command, graph, split) : add_copy(command, graph);
      if (command.kind != CommandKind::kKernel) split = kNone;
      trace_.spans[graph].duration_ns = std::max(trace_.spans[graph].duration_ns, end_ns - whole.start_ns);
    }
  }

  void list_devices(const DeviceRecords& records) {
    for (const auto& [device, backend] : backends_) {
      if (const auto name = records.device_names.find(device); name != records.device_names.end())
        trace_.run.devices.push_back({trace_.strings[backend], std::string(name->second), 0, 0});
    }
  }

 private:
  // However well the clocks are aligned, nothing is queued before it was asked for.
  int64_t queued_at(const QueueCommand& command) const {
    const auto queued_ns = static_cast<int64_t>(command.queued_ns);
    const int64_t called_ns = process_.clock.ns(command.called);
    return std::clamp(queued_ns + clocks_.at(command.device).offset_ns(queued_ns), called_ns,
                      std::max(called_ns, process_.clock.ns(command.called + command.call_duration)));
  }

  model::Span span_of(const QueueCommand& command, SpanKind kind, uint32_t parent, size_t subject) {
    const auto [track, is_new] = tracks_.try_emplace(command.queue);
    if (is_new)
      track->second = find_track(trace_, process_.index, fmt::format("OpenCL commands {}", tracks_.size()), true);
    return {queued_at(command) + command.until_start_ns,
            command.until_end_ns - command.until_start_ns,
            parent,
            static_cast<uint32_t>(subject),
            0,
            track->second,
            kind,
            kMethod};
  }

  model::StringId backend_of(const QueueCommand& command) {
    const auto [entry, is_new] = backends_.try_emplace(command.device);
    if (is_new) entry->second = trace_.strings.intern(opencl_backend_name(backends_.size() - 1));
    return entry->second;
  }

  int64_t add_copy(const QueueCommand& command, uint32_t graph) {
    const model::Direction direction = command.kind == CommandKind::kRead    ? model::Direction::kDeviceToHost
                                       : command.kind == CommandKind::kWrite ? model::Direction::kHostToDevice
                                                                             : model::Direction::kDeviceToDevice;
    trace_.spans.push_back(span_of(command, SpanKind::kCopy, graph, trace_.copies.size()));
    trace_.copies.push_back({direction, trace_.strings.intern(command.name), backend_of(command),
                             static_cast<int64_t>(std::min(command.bytes, uint64_t{1} << 40))});
    return trace_.spans.back().end_ns();
  }

  // A graph of one node, which has the kernel's name and the shape of its work.
  uint32_t group_of(const QueueCommand& command, uint32_t kernel) {
    const auto [entry, is_new] = group_of_kernel_.try_emplace({kernel, command.device});
    if (!is_new) return entry->second;
    model::Tensor node;
    node.name = node.op = node.op_class = trace_.kernels[kernel].name;
    node.shape = {command.global[0], command.global[1], command.global[2], 1};
    model::Graph graph;
    graph.tensors = {node};
    graph.node_count = 1;
    return entry->second = groups_.intern({graphs_.intern(std::move(graph)), backend_of(command), {0}, {kernel}});
  }

  int64_t add_kernel(const QueueCommand& command, uint32_t graph, uint32_t& split) {
    if (split == kNone) {
      split = static_cast<uint32_t>(trace_.spans.size());
      trace_.spans.push_back(span_of(command, SpanKind::kSplit, graph, trace_.splits.size()));
      trace_.splits.push_back({.span = split,
                               .backend = backend_of(command),
                               .on_device = true,
                               .has_ops = true,
                               .first_op = static_cast<uint32_t>(trace_.ops.size())});
    }
    const uint32_t kernel = kernels_.intern(command.name, command.global, command.local, -1, -1);
    const int64_t queued_ns = queued_at(command);
    trace_.queueing.push_back(
        {static_cast<uint32_t>(trace_.kernel_runs.size()), queued_ns, queued_ns + command.until_submitted_ns});
    trace_.kernel_runs.push_back(span_of(command, SpanKind::kKernel, static_cast<uint32_t>(trace_.ops.size()), kernel));
    trace_.ops.push_back(span_of(command, SpanKind::kOp, split, group_of(command, kernel)));
    ++trace_.splits.back().op_count;
    model::Span& span = trace_.spans[split];
    span.duration_ns = std::max(span.duration_ns, trace_.ops.back().end_ns() - span.start_ns);
    return span.end_ns();
  }

  static std::string opencl_backend_name(size_t index) {
    return index == 0 ? "OpenCL" : fmt::format("OpenCL{}", index);
  }

  const RecordedProcess& process_;
  const DeviceClocks& clocks_;
  GraphStore& graphs_;
  GroupStore& groups_;
  model::Trace& trace_;
  KernelStore kernels_;
  std::map<uint64_t, uint16_t> tracks_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> group_of_kernel_;
  std::map<uint32_t, model::StringId> backends_;
};

}  // namespace

void read_loose_commands(const RecordedProcess& process, const DeviceRecords& records, const DeviceClocks& clocks,
                         bool beside_ggml, GraphStore& graphs, GroupStore& groups, model::Trace& trace) {
  trace.run.count_lost("commands_without_times", records.untimed_commands);
  LooseReader reader(process, clocks, graphs, groups, trace);
  if (beside_ggml) {
    for (const QueueCommand& command : records.loose_commands) reader.add_task(command);
    return;
  }
  for (std::span rest(records.loose_commands); !rest.empty();) {
    const auto in_batch = [first = rest.front()](const QueueCommand& command) {
      return command.thread == first.thread && command.batch == first.batch && command.queue == first.queue;
    };
    const auto size = static_cast<size_t>(std::ranges::find_if_not(rest, in_batch) - rest.begin());
    reader.add_batch(rest.first(size));
    rest = rest.subspan(size);
  }
  reader.list_devices(records);
}

}  // namespace opscope::read
