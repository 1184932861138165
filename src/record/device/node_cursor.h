// Follows a backend's loop over a graph from the nodes that it asks ggml about, to tell which op launches a kernel.
#pragma once

#include <algorithm>

#include "record/ggml/abi.h"

namespace opscope::record::device {

// A backend also asks about nodes before its loop, and ahead of it when it looks for a fusion. But the first later
// node that it asks about after a launch is where the loop has got to.
template <class DoesWork>
class NodeCursor {
 public:
  NodeCursor(const ggml::abi::Graph& graph, DoesWork does_work) : graph_(graph), does_work_(does_work) {
    while (node_ + 1 < graph.node_count && !does_work_(*graph.nodes[node_])) ++node_;
  }

  // The first node of the op that is launching.
  uint32_t node() const { return static_cast<uint32_t>(node_); }
  bool has_launched() const { return launched_; }
  void saw_launch() { launched_ = true; }

  // Returns true if this ends an op that has launched something.
  bool saw_node(const ggml::abi::Tensor* tensor) {
    if (!launched_ || !does_work_(*tensor)) return false;
    for (int i = node_ + 1; i < std::min(node_ + kFarthestStep, graph_.node_count); ++i) {
      if (graph_.nodes[i] != tensor) continue;
      node_ = i;
      launched_ = false;
      return true;
    }
    return false;
  }

 private:
  // Past the largest fusion, with the views and skipped branches around it.
  static constexpr int kFarthestStep = 512;

  const ggml::abi::Graph& graph_;
  DoesWork does_work_;
  int node_ = 0;
  bool launched_ = false;
};

}  // namespace opscope::record::device
