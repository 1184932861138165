// A number for each node that is the same on every backend, and with flags that change other parts of the graph.
#pragma once

#include <unordered_map>

#include "experiment/node.h"

namespace opscope::experiment {

// A node is known by its op, its weight and its name. ggml numbers those without one by their position, which varies,
// so these are known by their sources instead. Nodes that are alike in all that are counted.
class Identities {
 public:
  // Call it once for each node of a graph, in order.
  uint64_t of(const Node& node);

 private:
  uint64_t of_source(const Tensors& tensors, const Tensor& source) const;

  std::unordered_map<std::string, uint64_t> by_name_;  // which is all that a copy on another backend keeps
  std::unordered_map<uint64_t, uint32_t> seen_;
};

}  // namespace opscope::experiment
