#include "record/ggml/scopes.h"

#include "record/core/thread_id.h"
#include "record/ggml/graph_cache.h"
#include "record/serving/serving.h"

namespace opscope::record::ggml {

Lane* GraphScope::begin(uint64_t layout_serial, const abi::Graph* split) const {
  if (!outermost_) return nullptr;
  drop_abandoned_split();
  this_thread.layout_serial = layout_serial;
  this_thread.split = nullptr;
  this_thread.transfer = nullptr;
  this_thread.open_split = nullptr;
  this_thread.tensor_split = nullptr;
  const auto* expected_nodes =
      std::exchange(this_thread.node_after_split, split ? split->nodes + split->node_count : nullptr);
  if (split && split->nodes == expected_nodes) return begin_activity(!this_thread.call);
  const Ticks now = this_thread.graph_serial = Clock::now();
  const Ticks since = std::exchange(this_thread.building_since, 0);
  Lane* lane = begin_activity(!this_thread.call);
  if (!lane) return nullptr;
  lane->events.add(capture::GraphBegin{now, since != 0 && since < now ? now - since : 0});
  gate().latest_graph.store(uint64_t{thread_id()} << 32 | static_cast<uint32_t>(now), std::memory_order_relaxed);
  return lane;
}

GraphScope::~GraphScope() {
  if (lane_) lane_->events.add(capture::GraphEnd{Clock::now()});
}

SplitScope::SplitScope(Lane& lane, const Library& library, uint64_t backend, const abi::Graph& graph, Nodes when)
    : lane(lane), backend(backend), graph(graph), library_(library), when_(when) {
  if (library.version && library.commit && lane.needs_definition(address_of(&library)) && *library.version()) {
    lane.events.add(capture::LibraryInfo{"ggml", library.version(), library.commit()});
  }
  if (!this_thread.call) serving::read_graph_inputs(lane, library, graph);
  if (when == Nodes::kFirst) end.graph = record_graph(lane, library, graph, this_thread.layout_serial);
  lane.events.add(capture::SplitBegin{Clock::now(), backend, end.graph});
  this_thread.open_split = this;
}

SplitScope::~SplitScope() {
  this_thread.open_split = nullptr;
  end.time = Clock::now();
  if (when_ == Nodes::kLast) end.graph = record_graph(lane, library_, graph, this_thread.layout_serial);
  lane.events.add(end);
}

}  // namespace opscope::record::ggml
