// Kinds of graph. Sampling covers each kind, so that a rare prompt is not drowned by the tokens that follow it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "record/core/hash.h"
#include "record/ggml/abi.h"

namespace opscope::record::ggml {

// Alike for graphs that are built alike and whose extents are within a factor of two. This runs before a device has
// its work, so it looks only at one layer's worth of nodes and at the last node.
inline uint64_t kind_of(const abi::Graph& graph) {
  constexpr int kNodesRead = 40;
  const auto scale_of = [](const abi::Tensor& node) {
    uint64_t scale = 0;
    for (const int64_t extent : node.shape) scale = scale << 8 | std::bit_width(static_cast<uint64_t>(extent - 1));
    return scale;
  };
  const auto& name = graph.nodes[0]->name;
  uint64_t kind =
      mix(hash_text({name.data(), strnlen(name.data(), name.size())}), static_cast<uint64_t>(graph.node_count));
  for (int i = 0; i < std::min(graph.node_count, kNodesRead); ++i) kind = mix(kind, scale_of(*graph.nodes[i]));
  return mix(kind, scale_of(*graph.nodes[graph.node_count - 1]));
}

// Remembers a backend's latest split, so that the nodes are not read again while it repeats.
class LatestKind {
 public:
  // `id` changes whenever the split does, and is 0 if that cannot be told.
  bool is_of(uint64_t id) const { return id != 0 && id == id_; }
  uint64_t find(const abi::Graph& graph, uint64_t id) {
    if (!is_of(id)) kind_ = kind_of(graph);
    id_ = id;
    return kind_;
  }

 private:
  uint64_t id_ = 0;
  uint64_t kind_ = 0;
};

// What is known of each kind, in fixed memory.
template <class Facts>
class KindTable {
 public:
  // Null if the table has no room for a new kind.
  Facts* find(uint64_t kind) {
    constexpr size_t kProbes = 16;
    for (size_t i = 0; i < kProbes; ++i) {
      Entry& entry = entries_[(kind + i) % entries_.size()];
      if (entry.kind == 0) entry.kind = kind;
      if (entry.kind == kind) return &entry.facts;
    }
    return nullptr;
  }

 private:
  struct Entry {
    uint64_t kind = 0;
    Facts facts = {};
  };
  std::array<Entry, 4096> entries_{};
};

}  // namespace opscope::record::ggml
