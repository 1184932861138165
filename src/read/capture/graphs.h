// Builds the model's graphs from definitions and variants.
#pragma once

#include <unordered_map>

#include "read/capture/recording.h"

namespace opscope::read {

using GraphIds = std::unordered_map<uint32_t, uint32_t>;

// Stores each distinct graph of a trace once, whichever segment or process defined it.
class GraphStore {
 public:
  explicit GraphStore(model::Trace& trace) : trace_(trace) {}

  // Maps the process's ids to indices in the trace. An id whose definition is not whole is left out.
  GraphIds read_definitions(const RecordedProcess& process);

  uint32_t intern(model::Graph graph);

 private:
  model::Trace& trace_;
  std::unordered_map<std::string, uint32_t> families_;
  std::unordered_multimap<size_t, uint32_t> graphs_;
};

}  // namespace opscope::read
