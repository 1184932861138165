// Finds a catalog's graphs by their contents, so that each distinct one is stored once.
#pragma once

#include "model/catalog.h"

namespace opscope::model {

class GraphIndex {
 public:
  explicit GraphIndex(Catalog& catalog) : catalog_(catalog) {}

  // Gives the graph its family, and returns one that has the same shapes, parameters and buffers; or kNone.
  GraphId find(Graph& graph);
  // Right after `find` for the same graph.
  GraphId add(Graph graph);

 private:
  struct Hashes {
    uint64_t structure = 0;
    uint64_t shapes = 0;
  };

  Catalog& catalog_;
  std::unordered_multimap<uint64_t, GraphId> families_;  // the first of each, by a hash of its structure
  std::unordered_multimap<uint64_t, GraphId> graphs_;
  Hashes hashes_;  // of the graph that `find` was last given
};

}  // namespace opscope::model
