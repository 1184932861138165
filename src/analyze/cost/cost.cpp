#include "analyze/cost/cost.h"

#include <algorithm>

#include "analyze/cost/op_rules.h"
#include "analyze/names.h"

namespace opscope::analyze {
namespace {

using model::kNone;

bool contains(const model::OpGroup& group, uint32_t node) { return std::ranges::count(group.nodes, node) > 0; }

// A result that only the rest of its group reads never reaches memory.
bool is_intermediate(const model::Graph& graph, const model::OpGroup& group, uint32_t node) {
  if (node == group.nodes.back() || graph.tensors[node].is_output) return false;
  // Its readers outside the group, if any, are in this layer or the next.
  constexpr uint32_t kHorizon = 256;
  bool read_inside = false;
  for (uint32_t reader = node + 1; reader < std::min(graph.node_count, group.nodes.back() + kHorizon); ++reader) {
    if (graph.tensors[reader].is_view) continue;
    for (const uint32_t source : graph.tensors[reader].sources) {
      if (source == kNone || graph.producer_of(source) != node) continue;
      if (!contains(group, reader)) return false;
      read_inside = true;
    }
  }
  return read_inside;
}

}  // namespace

bool is_weight(const model::Trace& trace, const model::Graph& graph, const model::Tensor& tensor) {
  const model::Tensor& root = graph.root(tensor);
  if (root.buffer != kNone && trace.buffers[root.buffer].usage == model::BufferUsage::kWeights) return true;
  // The scheduler's copy of a weight is in a compute buffer.
  const std::string& name = trace.strings[root.name];
  return name.find(".weight") != std::string::npos && plain_name(name).ends_with(".weight");
}

std::optional<Cost> cost_of(const model::Trace& trace, const model::OpGroup& group, double experts) {
  if (group.only_launches) return std::nullopt;
  if (const auto& work = group.declared) {
    if (!work->ops) return std::nullopt;
    return Cost{.flops = static_cast<double>(*work->ops), .bytes_read = static_cast<double>(work->bytes)};
  }
  const model::Graph& graph = trace.graphs[group.graph];
  Cost total;
  std::vector<uint32_t> already_read;
  for (const uint32_t index : group.nodes) {
    const model::Tensor& node = graph.tensors[index];
    const std::optional<NodeCost> cost = node_cost(trace, graph, node, experts);
    if (!cost) return std::nullopt;
    total.flops += cost->flops;
    if (!is_intermediate(graph, group, index)) total.bytes_written += cost->bytes_written;
    for (size_t slot = 0; slot < node.sources.size(); ++slot) {
      const uint32_t source = node.sources[slot];
      if (source == kNone || contains(group, graph.producer_of(source)) || std::ranges::count(already_read, source) > 0)
        continue;
      already_read.push_back(source);
      total.bytes_read += cost->bytes_read[slot];
      if (is_weight(trace, graph, graph.tensors[source])) total.weight_bytes += cost->bytes_read[slot];
    }
  }
  return total;
}

}  // namespace opscope::analyze
