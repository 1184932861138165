#include "record/cuda/stamped_graph.h"

#include <algorithm>
#include <vector>

namespace opscope::record::cuda {

StampedGraph::StampedGraph(const device::GraphPart& part, Stamps stamps) : stamps_(stamps) {
  if (!cu_.clone_graph(&graph_, part.graph)) return;
  if (part.last_of_head && !cut(copy_of(part.last_of_head), part.is_head)) return;
  uint32_t slot = part.first_slot;
  is_whole_ = add_start_stamps(slot) &&
              std::ranges::all_of(part.op_ends, [&](Node op_end) { return add_side_stamp(++slot, copy_of(op_end)); });
}

StampedGraph::~StampedGraph() {
  if (graph_) cu_.destroy_graph(graph_);
}

StampedGraph::Node StampedGraph::copy_of(Node original) const {
  Node copy = nullptr;
  return cu_.find_in_clone(&copy, original, graph_) ? copy : nullptr;
}

// Work that was captured on one stream is a chain.
bool StampedGraph::cut(Node last_of_head, bool keep_head) {
  if (!last_of_head) return false;
  std::vector<Node> head = {last_of_head};
  for (size_t count = 1; count == 1;) {
    std::array<Node, 2> before{};
    std::array<abi::Edge, 2> edges{};
    count = before.size();
    if (!cu_.predecessors_v2(head.back(), before.data(), edges.data(), &count) || count > 1) return false;
    if (count == 1) head.push_back(before[0]);
  }
  size_t count = 0;
  if (!cu_.all_nodes(graph_, nullptr, &count)) return false;
  std::vector<Node> nodes(count);
  return cu_.all_nodes(graph_, nodes.data(), &count) && std::ranges::all_of(nodes, [&](Node node) {
           return (std::ranges::count(head, node) > 0) == keep_head || cu_.destroy_node(node);
         });
}

StampedGraph::Node StampedGraph::add_stamp(uint32_t slot, Node after) {
  uint64_t address = stamps_.slots + slot * sizeof(uint64_t);
  void* argument = &address;
  const abi::KernelNode parameters{stamps_.kernel, {1, 1, 1}, {1, 1, 1}, 0, &argument, nullptr};
  Node node = nullptr;
  return cu_.add_kernel(&node, graph_, after ? &after : nullptr, after ? 1 : 0, &parameters) ? node : nullptr;
}

bool StampedGraph::add_start_stamps(uint32_t first_slot) {
  std::array<Node, 2> roots{};
  size_t root_count = roots.size();
  if (!cu_.root_nodes(graph_, roots.data(), &root_count) || root_count != 1) return false;
  const bool opens_split = first_slot == capture::stamp::kOpsStart;
  Node start = opens_split ? add_stamp(capture::stamp::kStart, nullptr) : nullptr;
  if (opens_split && !start) return false;
  Node ops_start = add_stamp(first_slot, start);
  return ops_start && cu_.add_edges(graph_, &ops_start, roots.data(), 1);
}

// A kernel that starts early, or that fills the chip, would keep the stamp waiting until its own end.
bool StampedGraph::next_kernel_crowds(Node op_end) const {
  constexpr uint64_t kCrowdThreads = 32'768;
  std::array<Node, 2> next{};
  std::array<abi::Edge, 2> edges{};
  size_t count = next.size();
  if (!cu_.successors_v2(op_end, next.data(), edges.data(), &count) || count == 0) return false;
  if (edges[0].type != 0) return true;
  abi::KernelNode kernel{};
  if (!cu_.get_parameters(next[0], &kernel)) return false;
  uint64_t threads = 1;
  for (size_t axis = 0; axis < kernel.grid.size(); ++axis) threads *= uint64_t{kernel.grid[axis]} * kernel.block[axis];
  return threads > kCrowdThreads;
}

// Nothing depends on it, so it runs beside the next op.
bool StampedGraph::add_side_stamp(uint32_t slot, Node op_end) {
  if (!op_end) return false;
  const bool is_urgent = next_kernel_crowds(op_end);
  Node stamp = add_stamp(slot, op_end);
  // Not for every stamp, since one that goes first delays the next kernel.
  int lowest = 0;
  abi::AttributeValue highest{};
  if (stamp && is_urgent && cu_.priority_range(&lowest, highest.words.data()) &&
      cu_.set_attribute(stamp, abi::kPriorityAttribute, &highest))
    has_priorities_ = true;
  return stamp != nullptr;
}

}  // namespace opscope::record::cuda
