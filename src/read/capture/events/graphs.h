// Builds the model's graphs from definitions and variants.
#pragma once

#include <unordered_map>

#include "model/graph_index.h"
#include "read/capture/stream/recording.h"

namespace opscope::read {

using GraphIds = std::unordered_map<uint32_t, uint32_t>;

// Stores each distinct graph of a trace once, whichever segment or process defined it.
class GraphStore {
 public:
  explicit GraphStore(model::Trace& trace) : trace_(trace), index_(trace) {}

  // Maps the process's ids to indices in the trace. An id whose definition is not whole is left out.
  GraphIds read_definitions(const RecordedProcess& process);

  model::GraphId intern(model::Graph graph) {
    const model::GraphId known = index_.find(graph);
    return known == model::kNone ? index_.add(std::move(graph)) : known;
  }

 private:
  model::Trace& trace_;
  model::GraphIndex index_;
};

}  // namespace opscope::read
