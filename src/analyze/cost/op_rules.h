// The cost of each ggml op on its own.
#pragma once

#include "analyze/cost/cost.h"

namespace opscope::analyze {

struct NodeCost {
  double flops = 0;
  std::array<double, 10> bytes_read{};  // of each source
  double bytes_written = 0;
};

// Nothing for an op that has no rule, or that lacks a source which its rule needs.
std::optional<NodeCost> node_cost(const model::Catalog& catalog, const model::Graph& graph, const model::Tensor& node,
                                  const Occupancy& used);

}  // namespace opscope::analyze
