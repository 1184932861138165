// Works out which nodes ran together when only the number of ops is known.
#pragma once

#include <span>

#include "model/group_index.h"
#include "model/trace.h"

namespace opscope::read {

// Divides the nodes in [first, last) among `ops` ops that passed no per-node hook, and returns each op's nodes that
// did work. It goes by the graph's shape rather than by a list of fusions, which changes with every release.
std::vector<std::vector<uint32_t>> divide_among_ops(const model::Graph& graph, uint32_t first, uint32_t last,
                                                    size_t ops);

// Stores each distinct group of a trace once.
class GroupStore {
 public:
  explicit GroupStore(model::Trace& trace) : index_(trace) {}
  // kNone for a group with no nodes.
  uint32_t intern(model::OpGroup group);

 private:
  model::GroupIndex index_;
};

}  // namespace opscope::read
