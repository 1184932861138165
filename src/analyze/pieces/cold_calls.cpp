#include "analyze/pieces/cold_calls.h"

#include <unordered_map>

#include "analyze/naming/names.h"
#include "base/digest.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

// An interrupt or an empty cache does not reach both of these.
constexpr double kColdFactor = 5;
constexpr double kLeastColdNs = 500'000;

// The calls of one node, or of all nodes that do the same work.
struct CallSeries {
  uint32_t first_op = model::kNone;
  bool starts_early = false;
  std::vector<float> later_ns;

  void add(uint32_t op, int64_t duration_ns, bool is_early) {
    if (first_op != model::kNone) return later_ns.push_back(static_cast<float>(duration_ns));
    first_op = op;
    starts_early = is_early;
  }
};

uint64_t digest_of_work(const model::Trace& trace, const model::OpGroup& group) {
  const model::Graph& graph = trace.graphs[group.graph];
  auto digest = static_cast<uint64_t>(group.backend);
  for (const uint32_t index : group.nodes) {
    const model::Tensor& node = graph.tensors[index];
    digest = base::mixed(digest, static_cast<uint64_t>(node.op));
    for (const model::Tensor* source : {graph.source(node, 0), graph.source(node, 1)}) {
      if (!source) continue;
      digest = base::mixed(digest, static_cast<uint64_t>(source->type));
      for (const int64_t extent : source->shape) digest = base::mixed(digest, static_cast<uint64_t>(extent));
    }
  }
  return digest;
}

uint64_t digest_of_names(const model::Trace& trace, const model::OpGroup& group) {
  const model::Tensor& node = main_node(trace, group);
  const model::Tensor* source = trace.graphs[group.graph].source(node, 0);
  return static_cast<uint64_t>(node.name) << 32 | static_cast<uint64_t>(source ? source->name : node.name);
}

}  // namespace

ColdCalls::ColdCalls(const model::Trace& trace, const Timeline& timeline) : trace_(trace) {
  // Another tool's trace may begin anywhere, and a runtime's own kernels report what they spend on compiling.
  if (!trace.run.covers_all_time || !trace.kernel_calls.empty() ||
      std::ranges::none_of(timeline.steps, &Step::is_early))
    return;
  struct Node {
    CallSeries own;
    CallSeries* twins = nullptr;
  };
  std::unordered_map<uint64_t, CallSeries> of_work;
  std::unordered_map<uint64_t, Node> nodes;
  std::vector<Node*> node_of_group(trace.groups.size());
  for (const model::Split& split : trace.splits) {
    const uint32_t step = timeline.step_of[split.span];
    const bool is_early = step != model::kNone && timeline.steps[step].is_early;
    for (const model::Span& op : trace.ops_of(split)) {
      Node*& node = node_of_group[op.group()];
      if (!node) {
        const model::OpGroup& group = trace.groups[op.group()];
        const uint64_t work = digest_of_work(trace, group);
        node = &nodes[base::mixed(work, digest_of_names(trace, group))];
        node->twins = &of_work[work];
      }
      for (CallSeries* series : {&node->own, node->twins}) series->add(trace.ops.id_of(op), op.duration_ns, is_early);
    }
  }
  for (auto& [digest, node] : nodes) {
    const auto first_ns = static_cast<double>(trace.ops[node.own.first_op].duration_ns);
    CallSeries& usual = node.own.later_ns.empty() ? *node.twins : node.own;
    if (!node.own.starts_early || first_ns < kLeastColdNs || usual.first_op != node.own.first_op ||
        usual.later_ns.empty())
      continue;
    const double usual_ns = base::percentile(usual.later_ns, 0.5);
    if (first_ns >= kColdFactor * usual_ns) ns_of_op_[node.own.first_op] = static_cast<int64_t>(first_ns - usual_ns);
  }
}

int64_t ColdCalls::ns_of(const model::Span& op) const {
  const auto found = ns_of_op_.find(trace_.ops.id_of(op));
  return found == ns_of_op_.end() ? 0 : found->second;
}

int64_t ColdCalls::ns_of(const model::Split& split) const {
  int64_t ns = 0;
  for (auto op = ns_of_op_.lower_bound(split.first_op);
       op != ns_of_op_.end() && op->first < split.first_op + split.op_count; ++op)
    ns += op->second;
  return ns;
}

}  // namespace opscope::analyze
