#include "model/graph_index.h"

#include <span>

#include "base/digest.h"

namespace opscope::model {
namespace {

bool same_structure(const Tensor& a, const Tensor& b) {
  return a.name == b.name && a.op == b.op && a.type == b.type && a.sources == b.sources &&
         a.view_source == b.view_source;
}

bool same_values(const Tensor& a, const Tensor& b) {
  return a.shape == b.shape && a.strides == b.strides && a.buffer == b.buffer && a.skipped == b.skipped &&
         (a.is_view || a.parameters == b.parameters);
}

uint64_t hash_ops(const Graph& graph) {
  uint64_t hash = graph.node_count;
  for (const Tensor& node : std::span(graph.tensors).first(graph.node_count)) {
    if (!node.is_view)
      hash = base::mixed(hash, static_cast<uint64_t>(node.name) << 32 | static_cast<uint64_t>(node.op));
  }
  return hash;
}

}  // namespace

GraphId GraphIndex::find(Graph& graph) {
  hashes_ = {graph.node_count, 0};
  for (const Tensor& tensor : graph.tensors) {
    hashes_.structure =
        base::mixed(hashes_.structure, static_cast<uint64_t>(tensor.name) << 32 |
                                           static_cast<uint64_t>(tensor.op) << 16 | static_cast<uint64_t>(tensor.type));
    for (const int64_t extent : tensor.shape)
      hashes_.shapes = base::mixed(hashes_.shapes, static_cast<uint64_t>(extent));
    hashes_.shapes += tensor.buffer;
  }
  graph.family = static_cast<uint32_t>(families_.size());
  for (auto [entry, last] = families_.equal_range(hashes_.structure); entry != last; ++entry) {
    const Graph& first = catalog_.graphs[entry->second];
    if (first.node_count == graph.node_count && std::ranges::equal(first.tensors, graph.tensors, same_structure))
      graph.family = first.family;
  }
  hashes_.shapes += graph.family;
  for (auto [entry, last] = graphs_.equal_range(hashes_.shapes); entry != last; ++entry) {
    const Graph& other = catalog_.graphs[entry->second];
    if (other.family == graph.family && std::ranges::equal(other.tensors, graph.tensors, same_values))
      return entry->second;
  }
  return kNone;
}

GraphId GraphIndex::add(Graph graph) {
  graph.ops_hash = hash_ops(graph);
  if (graph.family == families_.size()) families_.emplace(hashes_.structure, catalog_.graphs.next_id());
  graphs_.emplace(hashes_.shapes, catalog_.graphs.next_id());
  return catalog_.graphs.add(std::move(graph));
}

}  // namespace opscope::model
