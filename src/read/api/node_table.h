// The nodes that a runtime declares. One that builds its graph anew for each frame gets them folded into one graph.
#pragma once

#include <unordered_map>

#include "model/trace.h"

namespace opscope::read {

// One declaration. Its inputs and the like are indices of others.
struct NodeInstance {
  model::StringId op{};
  model::StringId fused_op{};  // what a fused kernel's name says it is, where it has no op of its own
  model::StringId dtype{};
  model::StringId name{};
  uint32_t op_code = 0;
  int64_t bytes = 0;
  std::array<int64_t, 4> shape{};  // 0 where not given
  std::vector<uint32_t> inputs;
  uint32_t fused_into = model::kNone;
  std::vector<uint32_t> fused;  // those that were fused straight into it
  int64_t runs = 0;
  bool computed = false;
  bool implicit = false;
  // Time is counted in kernels here.
  uint64_t declared_at = 0;
  uint64_t last_used_at = 0;
};

class NodeTable {
 public:
  // kNone if the id is not in use.
  uint32_t find(uint64_t id) const;
  // The id now stands for a new node.
  uint32_t declare(uint64_t id, NodeInstance node);
  bool release(uint64_t id) { return by_id_.erase(id) > 0; }
  void release_all() { by_id_.clear(); }
  // The one node that stands for all kernels of this description that name none.
  uint32_t implicit(model::StringId op, model::StringId dtype, uint32_t op_code);

  void link(uint32_t node, uint32_t input);
  // Refuses a node that is fused already, or that `into` is fused into.
  bool fuse(uint32_t node, uint32_t into);
  void note_kernel(uint32_t node);

  NodeInstance& operator[](uint32_t index) { return instances_[index]; }
  uint32_t size() const { return static_cast<uint32_t>(instances_.size()); }

  // Adds the declared graph to the trace.
  void fold(model::Trace& trace);
  // After `fold`: the graph's nodes that this one's kernel computes, itself last.
  std::vector<uint32_t> group_of(uint32_t node) const;

 private:
  std::vector<NodeInstance> instances_;
  std::unordered_map<uint64_t, uint32_t> by_id_;
  std::map<std::tuple<model::StringId, model::StringId, uint32_t>, uint32_t> implicit_;
  std::vector<uint32_t> folded_;
  uint64_t kernels_ = 0;
};

}  // namespace opscope::read
