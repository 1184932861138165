// Finds a catalog's groups by their graph and first node, so that each distinct one is stored once.
#pragma once

#include "base/chains.h"
#include "model/catalog.h"

namespace opscope::model {

class GroupIndex {
 public:
  explicit GroupIndex(Catalog& catalog) : catalog_(catalog) {}

  // One of those that `add` has been given for which `matches(group)` holds, or kNone.
  GroupId find(GraphId graph, uint32_t first_node, const auto& matches) {
    return chains_.find(key_of(graph, first_node), [&](uint32_t id) { return matches(catalog_.groups[id]); });
  }
  GroupId add(OpGroup group) {
    chains_.add(key_of(group.graph, group.nodes.front()), catalog_.groups.next_id());
    return catalog_.groups.add(std::move(group));
  }

 private:
  size_t key_of(GraphId graph, uint32_t node) {
    while (first_keys_.size() <= graph)
      first_keys_.push_back(first_keys_.back() + catalog_.graphs[first_keys_.size() - 1].node_count);
    return first_keys_[graph] + node;
  }

  Catalog& catalog_;
  std::vector<size_t> first_keys_ = {0};  // for each graph
  base::Chains chains_;
};

}  // namespace opscope::model
