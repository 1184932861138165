// The rules that every reader's result follows.
#include "base/error.h"
#include "model/trace.h"

namespace opscope::model {
namespace {

void require(bool holds, const char* rule) {
  if (!holds) throw base::own_bug(std::string("a reader broke the rule that ") + rule);
}

bool is_in(uint32_t id, const auto& list) { return id < list.size(); }
bool is_none_or_in(uint32_t id, const auto& list) { return id == kNone || id < list.size(); }

void check_graph(const Catalog& catalog, const Graph& graph) {
  require(graph.node_count <= graph.tensors.size(), "a graph's nodes are among its tensors");
  // With one added, kNone is the least id. That leaves these loops without a branch, which matters in a long run.
  uint32_t last_source = 0;
  uint32_t last_buffer = 0;
  uint32_t least_block = 1;
  for (const Tensor& tensor : graph.tensors) {
    for (const uint32_t source : tensor.sources) last_source = std::max(last_source, source + 1);
    last_source = std::max(last_source, tensor.view_source + 1);
    last_buffer = std::max(last_buffer, tensor.buffer + 1);
    least_block = std::min(least_block, tensor.block_elements);
  }
  require(last_source <= graph.tensors.size(), "a tensor's sources are in its graph");
  require(last_buffer <= catalog.buffers.size(), "a tensor's buffer exists");
  require(least_block > 0, "a type's block has elements");
}

void check_catalog(const Catalog& catalog) {
  const auto& processes = catalog.run.processes;
  for (const Track& track : catalog.tracks) require(is_in(track.process, processes), "a track has a process");
  for (const Context& context : catalog.contexts) require(is_in(context.process, processes), "a context has a process");
  for (const Counter& counter : catalog.counters) require(is_in(counter.process, processes), "a counter has a process");
  for (const Graph& graph : catalog.graphs) check_graph(catalog, graph);
  for (const OpGroup& group : catalog.groups) {
    require(is_in(group.graph, catalog.graphs) && !group.nodes.empty(), "an op has a graph and a node");
    require(std::ranges::max(group.nodes) < catalog.graphs[group.graph].node_count, "an op's nodes are in its graph");
    for (const KernelId kernel : group.kernels) require(is_in(kernel, catalog.kernels), "an op's kernels exist");
  }
  for (size_t i = 0; i < catalog.phase_totals.size(); ++i) {
    const PhaseTotal& phase = catalog.phase_totals[i];
    require(phase.total_ns >= 0 && (phase.parent == kNone || phase.parent < i), "the totals of phases form a tree");
  }
  for (const OpTally& tally : catalog.tallies)
    require(tally.total_ns >= 0 && is_in(tally.group, catalog.groups), "a tally has an op and a time");
  for (uint32_t id = 0; id < catalog.frames.size(); ++id)
    require(catalog.frames[id].caller == kNone || catalog.frames[id].caller < id, "a frame stands after its caller");
  for (const Stack& stack : catalog.stacks) require(!stack.frames.empty(), "a stack has a frame");
}

bool has_subject(const Trace& trace, const Span& span) {
  switch (span.kind) {
    case SpanKind::kCall: return is_in(span.call(), trace.calls);
    case SpanKind::kGraph: return is_none_or_in(span.batch(), trace.calls);
    case SpanKind::kSplit: return is_in(span.split(), trace.splits);
    case SpanKind::kCopy: return is_in(span.copy(), trace.copies);
    case SpanKind::kOp:
    case SpanKind::kKernel: return false;
    default: return true;
  }
}

void check_spans(const Trace& trace) {
  const auto is_placed = [&](const Span& span) { return span.duration_ns >= 0 && is_in(span.track, trace.tracks); };
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    const Span& span = trace.spans[i];
    require(is_placed(span) && has_subject(trace, span), "a span has a duration, a track and a subject");
    require(span.parent == kNone || span.parent < i, "a parent stands before its children");
  }
  const auto is_sound_op = [tracks = trace.tracks.size(), groups = trace.groups.size()](const Span& op) {
    return op.duration_ns >= 0 && op.track < tracks && op.group() < groups;
  };
  require(std::ranges::all_of(trace.ops, is_sound_op), "an op has a duration, a track and a group");
  for (const Span& run : trace.kernel_runs) {
    require(is_placed(run) && is_in(run.kernel(), trace.kernels) && is_in(run.parent, trace.ops),
            "a kernel's run has a duration, a track, a kernel and an op");
  }
  require(std::ranges::is_sorted(trace.kernel_runs, std::less<uint32_t>(), &Span::parent), "kernels follow their ops");
  require(trace.inner_times.size() <= trace.ops.size(), "inner times belong to ops");
}

}  // namespace

void check(const Trace& trace) {
  check_catalog(trace);
  check_spans(trace);
  for (const Split& split : trace.splits) {
    require(is_in(split.span, trace.spans) && is_none_or_in(split.graph, trace.graphs), "a split has a span");
    require(size_t{split.first_op} + split.op_count <= trace.ops.size(), "a split's ops exist");
    require(split.first_thread_time + size_t{split.op_count} * split.timed_threads <= trace.thread_times.size(),
            "a split's thread times exist");
  }
  for (const Call& call : trace.calls) require(is_none_or_in(call.context, trace.contexts), "a call's context exists");
  for (const Exchange& exchange : trace.exchanges)
    require(is_in(exchange.process, trace.run.processes), "an exchange has a process");
  for (const StackSample& sample : trace.samples) {
    require(is_none_or_in(sample.track, trace.tracks) &&
                is_in(sample.frame, trace.frames) == (sample.counted == Counted::kCpuNs),
            "a sample of CPU time, and no other, has a frame");
  }
  for (const Scope& scope : trace.scopes) require(is_in(scope.span, trace.spans), "a scope has a span");
  for (const KernelCall& call : trace.kernel_calls)
    require(is_in(call.split, trace.splits) && trace.splits[call.split].op_count == 1, "a kernel's call is one op");
  require(std::ranges::is_sorted(trace.marks, {}, &Mark::time_ns), "marks are in order of time");
  require(trace.own_times.empty() || trace.own_times.size() == trace.run.processes.size(),
          "each process has its own time");
}

}  // namespace opscope::model
