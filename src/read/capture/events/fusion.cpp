#include "read/capture/events/fusion.h"

#include <algorithm>
#include <numeric>

namespace opscope::read {
namespace {

// How much it looks as if `next` was fused onto `previous`, in a run of nodes that begins with `head`.
int affinity(const model::Graph& graph, uint32_t head, uint32_t previous, uint32_t next) {
  const model::Tensor& a = graph.tensors[previous];
  const model::Tensor& b = graph.tensors[next];
  const bool consumes = std::ranges::count(b.sources, previous) > 0;
  const bool repeats_pattern = b.op == graph.tensors[head].op;
  // Fusions mostly apply a weight, element by element, to the result of an op on one tensor.
  const model::Tensor* operand = graph.source(b, 1);
  const bool applies_weight =
      operand && a.sources[1] == model::kNone && operand->elements() == static_cast<double>(b.shape[0]);
  return (a.does_work() == b.does_work() ? 16 : 0) + (consumes ? 8 : 0) + (a.shape == b.shape ? 4 : 0) +
         (applies_weight ? 2 : 0) + (repeats_pattern ? 0 : 1);
}

}  // namespace

std::vector<std::vector<uint32_t>> divide_among_ops(const model::Graph& graph, uint32_t first, uint32_t last,
                                                    size_t ops) {
  std::vector<uint32_t> nodes;
  const auto collect = [&](bool with_views) {
    nodes.clear();
    for (uint32_t i = first; i < last; ++i) {
      if (!graph.tensors[i].skipped && (with_views || !graph.tensors[i].is_view)) nodes.push_back(i);
    }
  };
  // Older versions spend an op on each view too.
  collect(false);
  if (nodes.size() < ops) collect(true);

  std::vector<std::vector<uint32_t>> groups(ops);
  if (nodes.empty() || ops == 0) return groups;
  std::vector<size_t> boundaries(nodes.size() - 1);
  std::iota(boundaries.begin(), boundaries.end(), 1);
  std::ranges::stable_sort(boundaries, {},
                           [&](size_t at) { return affinity(graph, nodes[0], nodes[at - 1], nodes[at]); });
  std::vector<bool> starts_op(nodes.size());
  for (size_t i = 0; i < std::min(ops - 1, boundaries.size()); ++i) starts_op[boundaries[i]] = true;

  size_t op = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    op += starts_op[i] ? 1 : 0;
    if (graph.tensors[nodes[i]].does_work()) groups[op].push_back(nodes[i]);
  }
  return groups;
}

uint32_t GroupStore::intern(model::OpGroup group) {
  if (group.nodes.empty()) return model::kNone;
  const model::GroupId known = index_.find(group.graph, group.nodes.front(), [&](const model::OpGroup& other) {
    return other.backend == group.backend && other.nodes == group.nodes && other.kernels == group.kernels;
  });
  return known == model::kNone ? index_.add(std::move(group)) : known;
}

}  // namespace opscope::read
