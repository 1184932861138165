// Nests a trace's host ops, and gives each kernel to the op that launched it.
#include <algorithm>
#include <unordered_map>

#include "read/logs/stated_rates.h"
#include "read/traces/chrome_events.h"

namespace opscope::read {
namespace {

using model::kNone;
using model::Span;
using Role = ChromeEvent::Role;

class TimelineBuilder {
 public:
  TimelineBuilder(const std::vector<ChromeEvent>& events, Importer& importer)
      : events_(events), importer_(importer), trace_(importer.trace) {}

  void build() {
    add_host_ops();
    add_kernels();
    add_graphs();
    add_tasks();
    add_phases();
  }

 private:
  struct Op {
    GraphRun::Op run;
    int64_t nested_ns = 0;
    uint32_t launcher = kNone;
    std::vector<model::KernelId> kernels = {};  // as events
  };

  std::vector<uint32_t> events_that_are(std::initializer_list<Role> roles) const {
    std::vector<uint32_t> chosen;
    for (uint32_t i = 0; i < events_.size(); ++i) {
      if (std::ranges::count(roles, events_[i].role) > 0) chosen.push_back(i);
    }
    std::ranges::stable_sort(
        chosen, {}, [&](uint32_t i) { return std::pair(events_[i].span.start_ns, -events_[i].span.duration_ns); });
    return chosen;
  }

  Op& add_op(const Span& span, model::Weight weight = {}) {
    const auto id = static_cast<uint32_t>(ops_.size());
    return ops_.emplace_back(Op{{span, 0, trace_.tracks[span.track].on_device, id, weight}});
  }

  void add_host_ops() {
    std::vector<Span> spans;
    const std::vector<uint32_t> indices = events_that_are({Role::kOp, Role::kExportedOp});
    for (const uint32_t index : indices) {
      const ChromeEvent& event = events_[index];
      const uint32_t id = add_op(event.span, event.weight).run.id;
      if (event.op_id) op_of_id_[*event.op_id] = id;
      is_export_ = is_export_ || event.role == Role::kExportedOp;
      spans.push_back(event.span);
    }
    // A launch belongs to the innermost op around its start, even if clocks let it end later.
    std::vector<int64_t> correlations;
    for (const ChromeEvent& event : events_) {
      if (event.role != Role::kTask || !event.correlation) continue;
      spans.emplace_back(event.span).duration_ns = 0;
      correlations.push_back(*event.correlation);
    }
    visit_nested(spans, [&](uint32_t index, uint32_t parent) {
      if (parent == kNone || events_[indices[parent]].role == Role::kExportedOp) return;
      if (index < ops_.size()) ops_[parent].nested_ns += spans[index].duration_ns;
      if (index >= ops_.size()) op_of_correlation_[correlations[index - ops_.size()]] = parent;
    });
  }

  uint32_t launcher_of(const ChromeEvent& kernel) const {
    if (const auto found = op_of_correlation_.find(kernel.correlation.value_or(-1)); found != op_of_correlation_.end())
      return found->second;
    // Some versions repeat the correlation in place of the op's id.
    const auto found = kernel.op_id == kernel.correlation ? op_of_id_.end() : op_of_id_.find(kernel.op_id.value_or(-1));
    return found == op_of_id_.end() ? kNone : found->second;
  }

  // The kernels that one host op launched, one after the other on a stream, are that op's time on the device.
  void add_kernels() {
    std::vector<std::pair<uint32_t, uint32_t>> latest(trace_.tracks.size(), {kNone, kNone});  // launcher and op
    std::vector<std::pair<uint32_t, uint32_t>> device_ops;
    for (const uint32_t index : events_that_are({Role::kKernel})) {
      const Span& kernel = events_[index].span;
      const uint32_t launcher = launcher_of(events_[index]);
      auto& previous = latest[kernel.track];
      if (is_export_ && launcher != kNone) {
        previous.second = launcher;
      } else if (launcher == kNone || previous.first != launcher) {
        previous = device_ops.emplace_back(launcher, add_op(kernel).run.id);
      }
      Op& op = ops_[previous.second];
      op.kernels.push_back(index);
      op.run.span.method = model::Method::kKernelTrace;
      op.run.span.duration_ns = std::max(op.run.span.duration_ns, kernel.end_ns() - op.run.span.start_ns);
    }

    std::map<std::tuple<uint32_t, model::StringId, std::vector<model::KernelId>>, uint32_t> groups;
    for (const auto& [launcher, id] : device_ops) {
      Op& op = ops_[id];
      op.launcher = launcher;
      const uint32_t stand_in = events_[op.kernels[0]].span.parent;
      model::OpGroup group = trace_.groups[launcher == kNone ? stand_in : ops_[launcher].run.span.subject];
      group.backend = trace_.groups[stand_in].backend;
      for (const uint32_t index : op.kernels) group.kernels.push_back(events_[index].span.subject);
      const auto [entry, is_new] =
          groups.try_emplace({group.graph, group.backend, group.kernels}, trace_.groups.size());
      if (is_new) trace_.groups.push_back(std::move(group));
      op.run.span.subject = entry->second;
    }
    for (const auto& [launcher, id] : device_ops) {
      if (launcher != kNone) trace_.groups[ops_[launcher].run.span.subject].only_launches = true;
      if (launcher != kNone) trace_.groups[ops_[id].run.span.subject].is_launched = true;
    }
  }

  // Ops and copies go to the last graph that began before them, or before their launch. A file that marks none is one
  // graph.
  void add_graphs() {
    std::vector<GraphRun> runs;
    std::vector<int64_t> starts_ns;
    for (const uint32_t index : events_that_are({Role::kGraph})) {
      runs.push_back({{}, {}, events_[index].span, events_[index].tokens});
      starts_ns.push_back(events_[index].span.start_ns);
    }
    runs.resize(std::max<size_t>(runs.size(), 1));
    const auto run_of = [&](const Span& span) -> GraphRun& {
      return runs[static_cast<size_t>(
          std::max<ptrdiff_t>(std::ranges::upper_bound(starts_ns, span.start_ns) - starts_ns.begin() - 1, 0))];
    };
    for (const Op& op : ops_) run_of((op.launcher == kNone ? op : ops_[op.launcher]).run.span).ops.push_back(op.run);
    for (const uint32_t index : events_that_are({Role::kCopy}))
      run_of(events_[index].span).copies.push_back(events_[index].span);

    const bool nests = std::ranges::any_of(ops_, [](const Op& op) { return op.nested_ns > 0; });
    for (GraphRun& run : runs) {
      auto index = static_cast<uint32_t>(trace_.ops.size());
      importer_.add_graph(run);
      for (const GraphRun::Op& added : run.ops) {
        const Op& op = ops_[added.id];
        trace_.ops_nest = nests;
        if (nests) trace_.inner_times.push_back({std::min(op.nested_ns, added.span.duration_ns)});
        for (const uint32_t kernel : op.kernels) {
          Span& span = trace_.kernel_runs.emplace_back(events_[kernel].span);
          span.kind = model::SpanKind::kKernel;
          span.parent = index;
          kernel_events_.push_back(kernel);
        }
        ++index;
      }
    }
  }

  void add_tasks() {
    const std::vector<uint32_t> tasks = events_that_are({Role::kTask});
    std::vector<Span> spans;
    for (const uint32_t index : tasks) spans.push_back(events_[index].span);
    const std::vector<uint32_t> added = importer_.add_nested(spans);
    std::unordered_map<int64_t, uint32_t> launches;
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (const auto& correlation = events_[tasks[i]].correlation) launches[*correlation] = added[i];
    }
    for (const uint32_t index : kernel_events_) {
      const auto found = launches.find(events_[index].correlation.value_or(-1));
      trace_.launches.push_back(found == launches.end() ? kNone : found->second);
    }
  }

  void add_phases() {
    for (const uint32_t index : events_that_are({Role::kGraph, Role::kTask})) {
      const ChromeEvent& event = events_[index];
      if (event.phase.empty()) continue;
      model::PhaseTotal run = timed_once(std::string(event.phase), event.span.duration_ns);
      run.is_of_graphs = event.role == Role::kGraph;
      importer_.add_phase_total(std::move(run));
    }
  }

  const std::vector<ChromeEvent>& events_;
  Importer& importer_;
  model::Trace& trace_;
  std::vector<Op> ops_;
  bool is_export_ = false;
  std::unordered_map<int64_t, uint32_t> op_of_id_;
  std::unordered_map<int64_t, uint32_t> op_of_correlation_;
  std::vector<uint32_t> kernel_events_;
};

}  // namespace

void build_chrome_timeline(const std::vector<ChromeEvent>& events, Importer& importer) {
  TimelineBuilder(events, importer).build();
}

}  // namespace opscope::read
