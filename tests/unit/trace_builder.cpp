#include <algorithm>

#include "trace_builder.h"

namespace opscope {

using model::SpanKind;

TraceBuilder::TraceBuilder() {
  trace.graphs.emplace_back();
  trace.tracks.emplace_back();
  trace.run.processes.emplace_back().command = {"llama-cli"};
  trace.run.cores = 4;
  trace.run.memory_bytes = int64_t{16} << 30;
  trace.contexts.push_back({0, "synthetic", int64_t{1} << 30, 8, 4096, 2048, 512});
}

uint32_t TraceBuilder::input(std::string_view name, Shape shape, std::string_view type) {
  const uint32_t index = node("NONE", name, shape, {});
  tensor(index).type = trace.strings.intern(type);
  tensor(index).block_elements = type == "q4_0" ? 32 : 1;
  tensor(index).block_bytes = type == "q4_0" ? 18 : type == "f16" ? 2 : 4;
  return index;
}

uint32_t TraceBuilder::node(std::string_view op, std::string_view name, Shape shape, std::vector<uint32_t> sources) {
  model::Graph& graph = trace.graphs[0];
  model::Tensor& added = graph.tensors.emplace_back();
  added.name = trace.strings.intern(name);
  added.op = added.op_class = trace.strings.intern(op);
  added.type = trace.strings.intern("f32");
  added.block_bytes = 4;
  added.shape = shape;
  added.is_view = op == "NONE" || op == "VIEW";
  std::ranges::copy(sources, added.sources.begin());
  return graph.node_count++;
}

uint32_t TraceBuilder::group(std::vector<uint32_t> nodes, std::string_view backend) {
  trace.groups.push_back({0, trace.strings.intern(backend), std::move(nodes), {}});
  return static_cast<uint32_t>(trace.groups.size() - 1);
}

uint32_t TraceBuilder::add_span(SpanKind kind, size_t subject, int64_t duration_ns) {
  trace.spans.push_back({now_ns_, duration_ns, graph_span_, static_cast<uint32_t>(subject), 0, 0, kind});
  trace.run.wall_ns = now_ns_ += duration_ns;
  for (uint32_t outer = graph_span_; outer != model::kNone; outer = trace.spans[outer].parent) {
    trace.spans[outer].duration_ns = now_ns_ - trace.spans[outer].start_ns;
  }
  return static_cast<uint32_t>(trace.spans.size() - 1);
}

void TraceBuilder::batch(int32_t tokens, int32_t depth) {
  graph_span_ = model::kNone;
  graph_span_ = add_span(SpanKind::kCall, trace.calls.size(), 0);
  trace.calls.push_back({model::CallKind::kDecode, 0, static_cast<uint32_t>(tokens), false, {{0, depth, tokens}}});
  graph_span_ = add_span(SpanKind::kGraph, 0, 0);
}

model::Split& TraceBuilder::split(std::string_view backend, const std::vector<Op>& ops, uint32_t threads) {
  const bool on_device = backend != "CPU" && backend != "BLAS";
  model::Split added{static_cast<uint32_t>(trace.spans.size()),
                     0,
                     trace.strings.intern(backend),
                     on_device,
                     on_device,
                     true,
                     static_cast<uint32_t>(trace.ops.size()),
                     static_cast<uint32_t>(ops.size()),
                     on_device ? 0 : threads,
                     ops.empty() ? 0 : static_cast<uint32_t>(ops[0].threads.size()),
                     trace.thread_times.size()};
  int64_t total_ns = 0;
  for (const Op& op : ops) {
    trace.ops.push_back({now_ns_ + total_ns, op.duration_ns, added.span, op.group, 0, 0, SpanKind::kOp});
    trace.thread_times.insert(trace.thread_times.end(), op.threads.begin(), op.threads.end());
    total_ns += op.duration_ns;
  }
  add_span(SpanKind::kSplit, trace.splits.size(), total_ns);
  return trace.splits.emplace_back(added);
}

void TraceBuilder::untimed_split(std::string_view backend, int64_t duration_ns) {
  model::Split& added = split(backend, {{0, duration_ns}});
  added.has_ops = false;
  added.op_count = 0;
  trace.ops.pop_back();
}

void TraceBuilder::copy(model::Direction direction, std::string_view tensor, int64_t bytes, int64_t duration_ns) {
  add_span(SpanKind::kCopy, trace.copies.size(), duration_ns);
  trace.copies.push_back({direction, trace.strings.intern(tensor), trace.strings.intern("CUDA0"), bytes});
}

void TraceBuilder::task(std::string_view name, int64_t duration_ns) {
  add_span(SpanKind::kTask, static_cast<size_t>(trace.strings.intern(name)), duration_ns);
}

}  // namespace opscope
