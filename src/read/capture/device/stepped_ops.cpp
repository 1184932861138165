#include "read/capture/device/stepped_ops.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/statistics.h"

namespace opscope::read {
namespace {

using model::kNone;

void add_ops(const TickClock& clock, const QueueEvent& event, GroupStore& groups, model::Trace& trace) {
  const model::Span span = trace.spans[event.span];
  model::Split& split = trace.splits[span.subject];
  split.has_ops = true;
  split.first_op = static_cast<uint32_t>(trace.ops.size());
  for (const NodeStep& step : event.steps) {
    if (step.node >= trace.graphs[split.graph].node_count) continue;
    const int64_t start_ns = clock.ns(step.start);
    const int64_t end_ns = clock.ns(step.end - std::min(step.wait_cost, step.end - step.start));
    trace.ops.push_back({start_ns, std::max<int64_t>(end_ns - start_ns, 0), event.span,
                         groups.intern({split.graph, split.backend, {step.node}, {}}), 0, span.track,
                         model::SpanKind::kOp, model::Method::kStepped});
  }
  split.op_count = static_cast<uint32_t>(trace.ops.size()) - split.first_op;
}

struct Runs {
  std::vector<int64_t> stepped_ns;
  std::vector<int64_t> normal_ns;
};

// Over the graphs that ran both ways, each weighted by how often it ran.
std::string describe_slowdown(std::map<uint32_t, Runs>& runs_of_graph) {
  double stepped_ns = 0;
  double normal_ns = 0;
  for (auto& [graph, runs] : runs_of_graph) {
    if (runs.stepped_ns.empty() || runs.normal_ns.empty()) continue;
    const auto count = static_cast<double>(runs.stepped_ns.size() + runs.normal_ns.size());
    stepped_ns += count * base::percentile(runs.stepped_ns, 0.5);
    normal_ns += count * base::percentile(runs.normal_ns, 0.5);
  }
  return normal_ns > 0
             ? fmt::format("A stepped graph took {:.2f} times as long as a normal one.", stepped_ns / normal_ns)
             : "No graph also ran normally, so the cost of stepping is not known.";
}

}  // namespace

void read_stepped_ops(const RecordedProcess& process, const std::vector<QueueEvent>& events, const WantsOps& wants_ops,
                      GroupStore& groups, model::Trace& trace) {
  std::map<uint32_t, Runs> runs_of_graph;
  const QueueEvent* example = nullptr;
  for (const QueueEvent& event : events) {
    const model::Span& span = trace.spans[event.span];
    if (span.kind != model::SpanKind::kSplit || trace.splits[span.subject].graph == kNone) continue;
    Runs& runs = runs_of_graph[trace.splits[span.subject].graph];
    (event.steps.empty() ? runs.normal_ns : runs.stepped_ns).push_back(span.duration_ns);
    if (event.steps.empty() || !wants_ops(event.span)) continue;
    example = &event;
    add_ops(process.clock, event, groups, trace);
  }
  if (!example) return;
  const double wait_us = static_cast<double>(example->steps[0].wait_cost) * process.clock.ns_per_tick / 1e3;
  trace.run.add_note("stepped",
                     fmt::format("Ops on {} were stepped: each ran alone and unfused, and {:.1f} µs of "
                                 "waiting was taken off its time. {}",
                                 trace.strings[example->backend], wait_us, describe_slowdown(runs_of_graph)));
}

}  // namespace opscope::read
