#include "analyze/pieces/cold_calls.h"

#include <set>
#include <unordered_map>

#include "analyze/naming/names.h"
#include "base/digest.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

// An interrupt or an empty cache does not reach both of these.
constexpr double kColdFactor = 5;
constexpr int64_t kLeastColdNs = 500'000;
// On each side. A piece's margin has twice as many.
constexpr uint32_t kNearSteps = 32;

// The calls of one node, or of all nodes that do the same work.
struct CallSeries {
  const model::Span* first = nullptr;
  std::vector<float> later_ns;

  void add(const model::Span& op) {
    if (first) later_ns.push_back(static_cast<float>(op.duration_ns));
    if (!first) first = &op;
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
  if (!trace.run.covers_all_time || !trace.kernel_calls.empty()) return;
  std::set<uint32_t> suspects;  // the early steps that have a call which is long enough
  for (const model::Split& split : trace.splits) {
    const uint32_t step = timeline.step_of[split.span];
    const auto is_long = [](const model::Span& op) { return op.duration_ns >= kLeastColdNs; };
    if (step != model::kNone && timeline.steps[step].is_early && std::ranges::any_of(trace.ops_of(split), is_long))
      suspects.insert(step);
  }
  if (suspects.empty()) return;
  const std::shared_ptr<const model::Trace> all = trace.with_all_ops ? trace.with_all_ops() : nullptr;
  for (const uint32_t step : suspects)
    find_in_step(all && all->splits.size() == trace.splits.size() ? *all : trace, timeline, step);
}

// `all` has the same splits as the piece, and the ops of each.
void ColdCalls::find_in_step(const model::Trace& all, const Timeline& timeline, uint32_t step) {
  struct Node {
    CallSeries own;
    CallSeries* twins = nullptr;
    uint32_t first_op = model::kNone;  // in the piece, if it is of this step
  };
  std::unordered_map<uint64_t, CallSeries> of_work;
  std::unordered_map<uint64_t, Node> nodes;
  std::unordered_map<uint32_t, Node*> node_of_group;
  for (uint32_t index = 0; index < trace_.splits.size(); ++index) {
    const model::Split& split = trace_.splits[index];
    const uint32_t its_step = timeline.step_of[split.span];
    if (its_step == model::kNone || its_step + kNearSteps < step || its_step > step + kNearSteps) continue;
    const std::span<const model::Span> ops = all.ops_of(all.splits[index]);
    for (uint32_t place = 0; place < ops.size(); ++place) {
      Node*& node = node_of_group[ops[place].group()];
      if (!node) {
        const model::OpGroup& group = all.groups[ops[place].group()];
        const uint64_t work = digest_of_work(all, group);
        node = &nodes[base::mixed(work, digest_of_names(all, group))];
        node->twins = &of_work[work];
      }
      if (!node->own.first && its_step == step && ops.size() == split.op_count) node->first_op = split.first_op + place;
      node->own.add(ops[place]);
      node->twins->add(ops[place]);
    }
  }
  for (auto& [digest, node] : nodes) {
    CallSeries& usual = node.own.later_ns.empty() ? *node.twins : node.own;
    if (node.first_op == model::kNone || usual.first != node.own.first || usual.later_ns.empty()) continue;
    const int64_t first_ns = trace_.ops[node.first_op].duration_ns;
    const double usual_ns = base::percentile(usual.later_ns, 0.5);
    if (first_ns >= kLeastColdNs && static_cast<double>(first_ns) >= kColdFactor * usual_ns)
      ns_of_op_[node.first_op] = static_cast<int64_t>(static_cast<double>(first_ns) - usual_ns);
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
