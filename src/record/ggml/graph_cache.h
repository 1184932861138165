// Writes each distinct graph once a segment, and for a graph that was seen before only the values that differ.
#pragma once

#include "record/core/lane.h"
#include "record/ggml/library.h"

namespace opscope::record::ggml {

// Returns the id under which the capture knows the graph as it is now, or 0 if it could not be recorded.
// Uses memory that is reserved once; takes no lock.
// `layout_serial`, unless it is 0, stands in for a uid that the graph lacks.
uint32_t record_graph(Lane& lane, const Library& library, const abi::Graph& graph, uint64_t layout_serial);

}  // namespace opscope::record::ggml
