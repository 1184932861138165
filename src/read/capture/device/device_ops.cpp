#include "read/capture/device/device_ops.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "read/capture/device/kernels.h"
#include "read/capture/device/stamp_times.h"
#include "read/capture/device/stream_order.h"
#include "read/capture/device/tensor_splits.h"
#include "read/capture/device/traced_kernels.h"
#include "read/capture/device/uploaded_experts.h"

namespace opscope::read {
namespace {

using namespace capture;
using model::kNone;

// A plan as it applies to one graph.
struct Layout {
  std::vector<uint32_t> op_groups;
  std::vector<StampedOp> ops;
  std::vector<bool> only_copies;
  std::vector<uint32_t> op_of_launch;
  std::vector<uint32_t> kernel_of_launch;
  bool has_streams = false;
};

class DeviceOpReader {
 public:
  DeviceOpReader(const RecordedProcess& process, const DeviceRecords& records, const std::vector<QueueEvent>& events,
                 GraphStore& graphs, GroupStore& groups, model::Trace& trace)
      : stamp_times_(process.clock, records),
        records_(records),
        traced_(find_traced_splits(records, events)),
        graphs_(graphs),
        groups_(groups),
        trace_(trace) {}

  void read(const QueueEvent& event) {
    const model::Span span = trace_.spans[event.span];
    model::Split& split = trace_.splits[span.subject];
    split.first_op = static_cast<uint32_t>(trace_.ops.size());
    const size_t first_kernel_run = trace_.kernel_runs.size();
    split.has_ops = event.parts.empty() ? add_ops(*event.stamped, span, split) : add_parts(event.parts, split);
    if (!split.has_ops) {
      trace_.ops.resize(split.first_op);
      trace_.kernel_runs.resize(first_kernel_run);
      trace_.run.count_lost("splits_without_ops", 1);
    }
    split.op_count = static_cast<uint32_t>(trace_.ops.size()) - split.first_op;
    split.has_parallel_ops = split.has_parallel_ops && split.has_ops;
  }

  void note_overlap() {
    if (waiting_ns_ > launch_ns_ / 50) {
      trace_.run.add_note("early-kernels",
                          "This build starts kernels before the ones that they follow have ended. Each "
                          "counts from that end, so that no time counts twice. GGML_CUDA_PDL=0 runs each alone.");
    }
    if (overlap_ns_ <= launch_ns_ / 200) return;
    trace_.run.add_note("overlap",
                        fmt::format("For {:.1f}% of the device's time several launches ran at once, and share "
                                    "that time equally. On Vulkan, --gpu exact runs each alone.",
                                    100.0 * static_cast<double>(overlap_ns_) / static_cast<double>(launch_ns_)));
  }

 private:
  const TracedSplit* traced_of(const std::optional<DeviceSplit>& stamped) const {
    const auto found = stamped ? traced_.find(stamped->ticket) : traced_.end();
    return found == traced_.end() ? nullptr : &found->second;
  }

  bool add_ops(const DeviceSplit& stamped, const model::Span& span, model::Split& split) {
    const auto plan = records_.plans.find(records_.plan_of(stamped));
    const std::vector<int64_t>* stamps = records_.stamps_of(stamped.ticket);
    if (!stamps || plan == records_.plans.end() || split.graph == kNone) return false;
    const Layout& layout = layout_of(plan->second, split);
    split.has_parallel_ops = layout.has_streams;
    if (stamped.timing == OpTiming::kActivity) {
      const TracedSplit* traced = traced_of(stamped);
      return traced && add_traced(*traced, plan->second, layout, span, split);
    }
    return stamped.timing >= OpTiming::kIntervals ? add_intervals(stamped, *stamps, plan->second, layout, span, split)
                                                  : add_stamped(stamped, *stamps, layout, span, split);
  }

  bool add_parts(const std::vector<QueuedPart>& parts, model::Split& whole) {
    whole.has_parallel_ops = true;
    std::map<uint64_t, model::GraphId> latest_share;  // by queue
    for (const QueuedPart& part : parts) {
      model::Split share{.span = whole.span, .graph = part.graph, .backend = part.backend};
      if (part.is_all_reduce) {
        share.graph = latest_share[part.queue];
        if (share.graph != kNone) add_all_reduce(part, share);
      } else if (latest_share[part.queue] = part.graph; part.stamped && !add_ops(*part.stamped, part.span, share)) {
        return false;
      }
    }
    count_kernels_between(parts);
    return true;
  }

  void add_all_reduce(const QueuedPart& part, const model::Split& share) {
    const auto [entry, is_new] = all_reduces_.try_emplace({share.graph, share.backend}, kNone);
    if (is_new && trace_.graphs[share.graph].node_count > 0) {
      model::Graph graph = graph_of_all_reduce(trace_.graphs[share.graph], trace_.strings);
      if (graph.tensors[0].does_work())
        entry->second = groups_.intern({graphs_.intern(std::move(graph)), share.backend, {0}, {}});
    }
    if (entry->second == kNone) return;
    const model::Span& span = part.span;
    // Its stamp had to wait for its turn.
    const int64_t excess_ns =
        span.method == model::Method::kDeviceStamps ? std::min(stamp_times_.turnaround_ns(), span.duration_ns / 2) : 0;
    trace_.ops.push_back(child_of(span, share.span, model::SpanKind::kOp, entry->second, span.start_ns,
                                  span.end_ns() - excess_ns, span.method));
    const TracedSplit* traced = traced_of(part.stamped);
    const std::vector<int64_t>* stamps = stamps_of(part, records_);
    if (!traced || !stamps) return;
    const int64_t stamp_ns = span.end_ns() - ((*stamps)[stamp::kEnd] - (*stamps)[stamp::kStart]);
    const model::Span op = trace_.ops.back();
    for (const KernelActivity* kernel : traced->kernels) {
      const int64_t start_ns = stamp_ns + static_cast<int64_t>(kernel->start_ns - traced->start_ns);
      const auto within_op = [&](int64_t ns) { return std::clamp(ns, op.start_ns, op.end_ns()); };
      if (!records_.kernel_names.contains(kernel->name)) continue;
      trace_.kernel_runs.push_back(child_of(op, static_cast<uint32_t>(trace_.ops.size() - 1), model::SpanKind::kKernel,
                                            kernel_id_of(*kernel), within_op(start_ns),
                                            within_op(start_ns + static_cast<int64_t>(kernel->duration_ns)),
                                            model::Method::kKernelTrace));
    }
  }

  // Those that were launched during a tensor split, and belong to none of its parts.
  void count_kernels_between(const std::vector<QueuedPart>& parts) {
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = 0;
    int64_t of_parts_ns = 0;
    for (const QueuedPart& part : parts) {
      const TracedSplit* traced = traced_of(part.stamped);
      if (!traced) continue;
      first_ns = std::min(first_ns, traced->earlier_kernels_ns);
      last_ns = std::max(last_ns, traced->kernels_until_end_ns);
      for (const KernelActivity* kernel : traced->kernels) of_parts_ns += static_cast<int64_t>(kernel->duration_ns);
    }
    if (first_ns < last_ns) trace_.run.count_lost("kernel_ns_without_op", last_ns - first_ns - of_parts_ns);
  }

  uint32_t kernel_id_of(const KernelActivity& kernel) {
    return kernels_.intern(records_.kernel_names.at(kernel.name), kernel.grid, kernel.block,
                           static_cast<int32_t>(kernel.registers),
                           int64_t{kernel.static_shared_bytes} + kernel.dynamic_shared_bytes);
  }

  // Stream 0 is the queue itself.
  model::Span on_stream(model::Span span, uint32_t stream) {
    if (stream == 0) return span;
    const auto [entry, is_new] = stream_tracks_.try_emplace({span.track, stream});
    const model::Track queue = trace_.tracks[span.track];
    if (is_new)
      entry->second =
          find_track(trace_, queue.process, fmt::format("{} stream {}", trace_.strings[queue.name], stream), true);
    span.track = entry->second;
    return span;
  }

  const Layout& layout_of(const Plan& plan, const model::Split& split) {
    const auto [entry, is_new] = layouts_.try_emplace({plan.header.plan, split.graph, split.backend});
    Layout& layout = entry->second;
    if (!is_new) return layout;
    const model::Graph& graph = trace_.graphs[split.graph];
    model::OpGroup group{split.graph, split.backend, {}, {}};
    for (size_t i = 0; i < plan.launches.size(); ++i) {
      const PlanLaunch& launch = plan.launches[i];
      const PlanKernel& kernel = plan.kernels[launch.kernel];
      const int64_t shared_bytes =
          kernel.static_shared_bytes < 0 ? -1 : int64_t{kernel.static_shared_bytes} + launch.dynamic_shared_bytes;
      if (group.kernels.empty()) {
        layout.ops.push_back({0, launch.after_barrier, launch.stream % StreamOrder::kMostStreams});
        layout.has_streams = layout.has_streams || launch.stream > 0;
        layout.only_copies.push_back(true);
      }
      if (kernel.name != "memcpy" && kernel.name != "memset") layout.only_copies.back() = false;
      ++layout.ops.back().kernels;
      group.kernels.push_back(kernels_.intern(kernel.name, launch.grid, launch.block, kernel.registers, shared_bytes));
      layout.kernel_of_launch.push_back(group.kernels.back());
      layout.op_of_launch.push_back(static_cast<uint32_t>(layout.op_groups.size()));
      const uint32_t next = i + 1 < plan.launches.size() ? plan.launches[i + 1].node : kNone;
      if (i + 1 < plan.launches.size() && next == launch.node) continue;
      for (uint32_t node = launch.node; node < std::min(next, graph.node_count); ++node) {
        if (graph.tensors[node].does_work()) group.nodes.push_back(node);
      }
      layout.op_groups.push_back(groups_.intern(std::exchange(group, {split.graph, split.backend, {}, {}})));
    }
    return layout;
  }

  static model::Span child_of(const model::Span& parent, uint32_t parent_index, model::SpanKind kind, uint32_t subject,
                              int64_t start_ns, int64_t end_ns, model::Method method) {
    return {start_ns, std::max<int64_t>(end_ns - start_ns, 0), parent_index, subject, 0, parent.track, kind, method};
  }

  bool add_stamped(const DeviceSplit& stamped, const std::vector<int64_t>& stamps, const Layout& layout,
                   const model::Span& span, const model::Split& split) {
    const auto intervals = stamp_times_.of_ops(stamped, stamps, span, layout.ops);
    for (size_t op = 0; intervals && op < intervals->size(); ++op) {
      if (layout.op_groups[op] == kNone) continue;
      trace_.ops.push_back(child_of(on_stream(span, layout.ops[op].stream), split.span, model::SpanKind::kOp,
                                    layout.op_groups[op], (*intervals)[op].start_ns, (*intervals)[op].end_ns,
                                    model::Method::kDeviceStamps));
    }
    return intervals.has_value();
  }

  // An op lasts from its first kernel's start to its last one's end.
  void add_kernel_run(model::Span run, uint32_t op, uint32_t& open_op, const Layout& layout,
                      const model::Split& split) {
    if (std::exchange(open_op, op) != op) {
      trace_.ops.push_back(child_of(run, split.span, model::SpanKind::kOp, layout.op_groups[op], run.start_ns,
                                    run.end_ns(), run.method));
    }
    model::Span& owner = trace_.ops.back();
    owner.duration_ns = std::max(owner.end_ns(), run.end_ns()) - owner.start_ns;
    run.parent = static_cast<uint32_t>(trace_.ops.size() - 1);
    trace_.kernel_runs.push_back(run);
  }

  bool add_intervals(const DeviceSplit& stamped, const std::vector<int64_t>& stamps, const Plan& plan,
                     const Layout& layout, const model::Span& span, const model::Split& split) {
    if (stamps.size() != stamp::kOpsStart + 2 * plan.launches.size()) return false;
    std::vector<Interval> intervals = times_of_launches(stamps, plan, span);
    overlap_ns_ += share_overlaps(intervals);

    const auto commands = records_.commands.find(stamped.ticket);
    const bool has_commands = commands != records_.commands.end() && commands->second.size() == intervals.size();
    uint32_t open_op = kNone;
    for (size_t i = 0; i < intervals.size(); ++i) {
      const uint32_t op = layout.op_of_launch[i];
      if (layout.op_groups[op] == kNone) continue;
      if (has_commands) {
        const QueueCommand& command = commands->second[i];
        const int64_t queued_ns = on_host_clock(stamps, stamp::kOpsStart + 2 * i, span) - command.until_start_ns;
        trace_.queueing.push_back(
            {static_cast<uint32_t>(trace_.kernel_runs.size()), queued_ns, queued_ns + command.until_submitted_ns});
      }
      launch_ns_ += intervals[i].end_ns - intervals[i].start_ns;
      add_kernel_run(
          child_of(span, kNone, model::SpanKind::kKernel, layout.kernel_of_launch[i], intervals[i].start_ns,
                   intervals[i].end_ns, has_commands ? model::Method::kKernelTrace : model::Method::kDeviceStamps),
          op, open_op, layout, split);
    }
    return true;
  }

  // On one stream, kernels run in the order of their launch. The plan also lists copies, which the tracer does not.
  bool add_traced(const TracedSplit& traced, const Plan& plan, const Layout& layout, const model::Span& span,
                  const model::Split& split) {
    constexpr size_t kLookAhead = 256;
    size_t next = 0;
    int64_t busy_until_ns = span.start_ns;
    uint32_t open_op = kNone;
    StreamOrder order(span.start_ns);
    std::vector<const KernelActivity*> kernels = traced.kernels;
    if (layout.has_streams)
      std::ranges::stable_sort(kernels, {},
                               [](const KernelActivity* it) { return std::pair(it->correlation, it->graph_node); });
    for (const KernelActivity* kernel : kernels) {
      const auto name = records_.kernel_names.find(kernel->name);
      if (name == records_.kernel_names.end()) continue;
      size_t launch = next;
      const size_t limit = std::min(next + kLookAhead, plan.launches.size());
      while (launch < limit && !is_same_kernel(plan, launch, name->second, *kernel)) ++launch;
      const uint32_t op = launch < limit ? layout.op_of_launch[launch] : kNone;
      if (op == kNone || layout.op_groups[op] == kNone) {
        trace_.run.count_lost("kernel_ns_without_op", static_cast<int64_t>(kernel->duration_ns));
        continue;
      }
      next = launch + 1;
      const auto since_start_ns =
          std::min<uint64_t>(kernel->start_ns - traced.start_ns, static_cast<uint64_t>(span.duration_ns));
      const int64_t own_start_ns = span.start_ns + static_cast<int64_t>(since_start_ns);
      add_untraced(layout, open_op == kNone ? 0 : open_op + 1, op, {busy_until_ns, own_start_ns}, span, split);
      // Newer builds start a kernel early, and it then waits for the one before it.
      const uint32_t stream = layout.ops[op].stream;
      const int64_t own_end_ns = own_start_ns + static_cast<int64_t>(kernel->duration_ns);
      const int64_t start_ns = std::max(own_start_ns, order.ready_ns(stream, own_end_ns));
      const int64_t end_ns = std::max(own_end_ns, start_ns);
      order.ended(stream, end_ns);
      busy_until_ns = std::max(busy_until_ns, end_ns);
      waiting_ns_ += start_ns - own_start_ns;
      launch_ns_ += end_ns - start_ns;
      add_kernel_run(child_of(on_stream(span, stream), kNone, model::SpanKind::kKernel, kernel_id_of(*kernel), start_ns,
                              end_ns, model::Method::kKernelTrace),
                     op, open_op, layout, split);
    }
    add_untraced(layout, open_op == kNone ? 0 : open_op + 1, static_cast<uint32_t>(layout.ops.size()),
                 {busy_until_ns, span.end_ns()}, span, split);
    return true;
  }

  // Ops that only copy or fill share the gap between the kernels around them.
  void add_untraced(const Layout& layout, uint32_t first, uint32_t end, Interval gap, const model::Span& span,
                    const model::Split& split) {
    for (uint32_t op = first; op < end; ++op) {
      if (layout.op_groups[op] == kNone || !layout.only_copies[op]) continue;
      const int64_t end_ns = gap.start_ns + std::max<int64_t>(gap.end_ns - gap.start_ns, 0) / (end - op);
      trace_.ops.push_back(child_of(span, split.span, model::SpanKind::kOp, layout.op_groups[op],
                                    std::exchange(gap.start_ns, end_ns), end_ns, model::Method::kInferred));
    }
  }

  // Old drivers give no names at launch.
  static bool is_same_kernel(const Plan& plan, size_t index, std::string_view name, const KernelActivity& kernel) {
    const PlanLaunch& launch = plan.launches[index];
    const std::string_view planned = plan.kernels[launch.kernel].name;
    return planned == name || (planned.empty() && launch.grid == kernel.grid && launch.block == kernel.block);
  }

  StampTimes stamp_times_;
  const DeviceRecords& records_;
  std::unordered_map<uint64_t, TracedSplit> traced_;
  GraphStore& graphs_;
  GroupStore& groups_;
  model::Trace& trace_;
  KernelStore kernels_{trace_};
  int64_t launch_ns_ = 0;
  int64_t overlap_ns_ = 0;
  int64_t waiting_ns_ = 0;
  std::map<std::tuple<uint64_t, uint32_t, model::StringId>, Layout> layouts_;
  std::map<std::pair<uint32_t, model::StringId>, uint32_t> all_reduces_;  // groups, by the share before them
  std::map<std::pair<uint16_t, uint32_t>, uint16_t> stream_tracks_;
};

}  // namespace

void read_device_ops(const RecordedProcess& process, const DeviceRecords& records,
                     const std::vector<QueueEvent>& events, const WantsOps& wants_ops, GraphStore& graphs,
                     GroupStore& groups, model::Trace& trace) {
  DeviceOpReader reader(process, records, events, graphs, groups, trace);
  for (const QueueEvent& event : events) {
    const bool was_timed = !event.parts.empty() || (event.stamped && event.stamped->timing != OpTiming::kNone);
    if (was_timed && wants_ops(event.span)) reader.read(event);
  }
  reader.note_overlap();
  count_uploaded_experts(events, trace);
}

}  // namespace opscope::read
