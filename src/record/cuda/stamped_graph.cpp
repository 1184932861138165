#include "record/cuda/stamped_graph.h"

#include <algorithm>
#include <utility>

namespace opscope::record::cuda {

StampedGraph::StampedGraph(const device::StampPlaces& places, Stamps stamps, const Chip& chip)
    : stamps_(stamps), chip_(chip) {
  if (!cu_.clone_graph(&graph_, places.graph)) return;
  uint32_t slot = places.first_slot;
  is_whole_ = add_start_stamps(slot) && std::ranges::all_of(places.op_ends, [&](device::OpEnd end) {
                return add_side_stamp(++slot, copy_of(end.node), end.stream);
              });
}

StampedGraph::~StampedGraph() {
  if (graph_) cu_.destroy_graph(graph_);
}

StampedGraph::Node StampedGraph::copy_of(Node original) const {
  Node copy = nullptr;
  return cu_.find_in_clone(&copy, original, graph_) ? copy : nullptr;
}

StampedGraph::Node StampedGraph::add_stamp(void* kernel, uint32_t slot, Node after) {
  uint64_t address = stamps_.slots + slot * sizeof(uint64_t);
  void* argument = &address;
  const abi::KernelNode parameters{kernel, {1, 1, 1}, {1, 1, 1}, 0, &argument, nullptr};
  Node node = nullptr;
  return cu_.add_kernel(&node, graph_, after ? &after : nullptr, after ? 1 : 0, &parameters) ? node : nullptr;
}

bool StampedGraph::add_start_stamps(uint32_t first_slot) {
  std::array<Node, 2> roots{};
  size_t root_count = roots.size();
  if (!cu_.root_nodes(graph_, roots.data(), &root_count) || root_count != 1) return false;
  const bool opens_split = first_slot == capture::stamp::kOpsStart;
  Node start = opens_split ? add_stamp(stamps_.kernel, capture::stamp::kStart, nullptr) : nullptr;
  if (opens_split && !start) return false;
  Node ops_start = add_stamp(stamps_.kernel, first_slot, start);
  return ops_start && cu_.add_edges(graph_, &ops_start, roots.data(), 1);
}

std::optional<StampedGraph::NextKernel> StampedGraph::kernel_after(Node op_end) const {
  std::array<Node, 2> next{};
  std::array<abi::Edge, 2> edges{};
  size_t count = next.size();
  abi::KernelNode launch{};
  if (!cu_.successors_v2(op_end, next.data(), edges.data(), &count) || count == 0 ||
      !cu_.get_parameters(next[0], &launch))
    return std::nullopt;
  return NextKernel{launch, edges[0].type != 0};
}

// A kernel that starts early is on the chip before the op ends. If it leaves no room, a usual stamp runs only once its
// first block has ended, and that block's time would count for the op. This stamp starts as early, and so gets in
// first. It lengthens the next op by about 0.6 us, which is why other ops do not get one.
StampedGraph::Node StampedGraph::add_waiting_stamp(uint32_t slot, Node op_end) {
  Node stamp = add_stamp(stamps_.waiting_kernel, slot, nullptr);
  return stamp && cu_.add_edges_v2(graph_, &op_end, &stamp, &abi::kProgrammaticEdge, 1) ? stamp : nullptr;
}

// No op depends on it, so it runs beside the next op.
bool StampedGraph::add_side_stamp(uint32_t slot, Node op_end, uint32_t stream) {
  constexpr uint64_t kCrowdThreads = 32'768;
  if (!op_end) return false;
  const std::optional<NextKernel> next = kernel_after(op_end);
  const bool is_shut_out = next && next->starts_early && stamps_.are_linked && chip_.is_filled_by(next->launch);
  Node stamp = is_shut_out ? add_waiting_stamp(slot, op_end) : add_stamp(stamps_.kernel, slot, op_end);
  // A kernel that starts early, or that has many threads, would keep the stamp waiting until its own end.
  const bool is_urgent =
      next &&
      (next->starts_early || abi::volume_of(next->launch.grid) * abi::volume_of(next->launch.block) > kCrowdThreads);
  // Not for every stamp, since one that goes first delays the next kernel.
  int lowest = 0;
  abi::AttributeValue highest{};
  if (stamp && is_urgent && cu_.priority_range(&lowest, highest.words.data()) &&
      cu_.set_attribute(stamp, abi::kPriorityAttribute, &highest))
    has_priorities_ = true;
  return stamp && link(stamp, stream);
}

// The driver waits for each loose end of a graph by itself, which takes up to 0.4 us. Links leave only one.
// Plain edges would cost as much as they save. The start stamps stay out of the chain, or the stamps come late.
// Each stream has a chain of its own, since its ops may end before those that were captured ahead of them.
bool StampedGraph::link(Node side_stamp, uint32_t stream) {
  Node previous = std::exchange(last_side_stamps_[stream], side_stamp);
  return !stamps_.are_linked || !previous ||
         cu_.add_edges_v2(graph_, &previous, &side_stamp, &abi::kProgrammaticEdge, 1);
}

}  // namespace opscope::record::cuda
