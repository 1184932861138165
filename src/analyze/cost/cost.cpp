#include "analyze/cost/cost.h"

#include <algorithm>

#include "analyze/cost/op_rules.h"
#include "analyze/naming/names.h"

namespace opscope::analyze {
namespace {

using model::kNone;

bool contains(const model::OpGroup& group, uint32_t node) { return std::ranges::count(group.nodes, node) > 0; }

// Without an early exit, so that it compiles to a few vector instructions.
bool reads(const model::Tensor& reader, uint32_t node) {
  static_assert(std::tuple_size_v<decltype(reader.sources)> == 10);
  uint32_t matches = 0;
  for (size_t slot = 0; slot < 8; ++slot) matches |= reader.sources[slot] == node ? ~0U : 0U;
  return matches != 0 || reader.sources[8] == node || reader.sources[9] == node;
}

// A result that only the rest of its group reads never reaches memory.
bool is_intermediate(const model::Graph& graph, const model::OpGroup& group, uint32_t node) {
  if (node == group.nodes.back() || graph.tensors[node].is_output) return false;
  // Its readers outside the group, if any, are in this layer or the next.
  constexpr uint32_t kHorizon = 256;
  bool read_inside = false;
  bool has_views = false;
  for (uint32_t reader = node + 1; reader < std::min(graph.node_count, group.nodes.back() + kHorizon); ++reader) {
    const model::Tensor& tensor = graph.tensors[reader];
    if (!has_views && !reads(tensor, node)) continue;
    has_views = has_views || tensor.is_view;
    if (tensor.is_view) continue;
    for (const uint32_t source : tensor.sources) {
      if (source == kNone || graph.producer_of(source) != node) continue;
      if (!contains(group, reader)) return false;
      read_inside = true;
    }
  }
  return read_inside;
}

}  // namespace

bool is_weight(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& tensor) {
  const model::Tensor& root = graph.root(tensor);
  if (root.buffer != kNone && catalog.buffers[root.buffer].usage == model::BufferUsage::kWeights) return true;
  // The scheduler's copy of a weight is in a compute buffer.
  const std::string& name = catalog.strings[root.name];
  return name.find(".weight") != std::string::npos && plain_name(name).ends_with(".weight");
}

bool attends_to_cache(const model::Catalog& catalog, const model::OpGroup& group) {
  return is_flash_attention_on_cache(catalog, catalog.graphs[group.graph], main_node(catalog, group));
}

std::optional<Cost> cost_of(const model::Catalog& catalog, const model::OpGroup& group, const Occupancy& used) {
  if (group.only_launches) return std::nullopt;
  if (const auto& work = group.stated_work) {
    if (!work->ops) return std::nullopt;
    return Cost{.flops = static_cast<double>(*work->ops), .bytes_read = static_cast<double>(work->bytes)};
  }
  const model::Graph& graph = catalog.graphs[group.graph];
  Cost total;
  thread_local std::vector<uint32_t> already_read;
  already_read.clear();
  for (const uint32_t index : group.nodes) {
    const model::Tensor& node = graph.tensors[index];
    const std::optional<NodeCost> cost = node_cost(catalog, graph, node, used);
    if (!cost) return std::nullopt;
    total.flops += cost->flops;
    if (!is_intermediate(graph, group, index)) total.bytes_written += cost->bytes_written;
    for (size_t slot = 0; slot < node.sources.size(); ++slot) {
      const uint32_t source = node.sources[slot];
      if (source == kNone || contains(group, graph.producer_of(source)) || std::ranges::count(already_read, source) > 0)
        continue;
      already_read.push_back(source);
      total.bytes_read += cost->bytes_read[slot];
      if (is_weight(catalog, graph, graph.tensors[source])) total.weight_bytes += cost->bytes_read[slot];
    }
  }
  return total;
}

}  // namespace opscope::analyze
