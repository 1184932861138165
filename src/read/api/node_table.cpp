#include "read/api/node_table.h"

#include <algorithm>
#include <queue>
#include <set>

namespace opscope::read {
namespace {

using model::kNone;

// Past this many nodes, a fusion's further members keep their place in the graph but not in its kernel's name.
constexpr size_t kMaxGroupNodes = 1024;

// The graph's nodes of one description. A new declaration takes over one whose holder is no longer in use.
class Twins {
 public:
  std::optional<uint32_t> take(uint64_t now) {
    for (; !in_use_.empty() && in_use_.top().first < now; in_use_.pop()) idle_.insert(in_use_.top().second);
    return idle_.empty() ? std::nullopt : std::optional(idle_.extract(idle_.begin()).value());
  }
  void hold(uint32_t node, uint64_t until) { in_use_.emplace(until, node); }

 private:
  using Hold = std::pair<uint64_t, uint32_t>;
  std::priority_queue<Hold, std::vector<Hold>, std::greater<>> in_use_;
  std::set<uint32_t> idle_;
};

// From the number in a name such as UINT16 or bf16; 1 if there is none.
uint32_t element_bytes(const std::string& dtype) {
  for (const uint32_t bits : {16U, 32U, 64U, 128U}) {
    if (dtype.find(std::to_string(bits)) != std::string::npos) return bits / 8;
  }
  return 1;
}

model::Tensor tensor_of(const NodeInstance& node, const model::Strings& strings) {
  model::Tensor tensor;
  tensor.name = node.name;
  tensor.op = tensor.op_class = node.fused_op == model::StringId::kEmpty ? node.op : node.fused_op;
  tensor.type = node.dtype;
  tensor.block_bytes = element_bytes(strings[node.dtype]);
  for (size_t i = 0; i < tensor.shape.size(); ++i) tensor.shape[i] = std::max<int64_t>(node.shape[i], 1);
  if (node.shape[0] == 0) tensor.shape[0] = std::max<int64_t>(node.bytes / tensor.block_bytes, 1);
  return tensor;
}

}  // namespace

uint32_t NodeTable::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? kNone : found->second;
}

uint32_t NodeTable::declare(uint64_t id, NodeInstance node) {
  node.declared_at = node.last_used_at = kernels_;
  instances_.push_back(std::move(node));
  return by_id_[id] = size() - 1;
}

uint32_t NodeTable::implicit(model::StringId op, model::StringId dtype, uint32_t op_code) {
  const auto [entry, is_new] = implicit_.try_emplace({op, dtype, op_code}, size());
  if (is_new) {
    NodeInstance& node = instances_.emplace_back();
    std::tie(node.op, node.dtype, node.op_code) = entry->first;
    node.implicit = true;
  }
  return entry->second;
}

void NodeTable::link(uint32_t node, uint32_t input) {
  instances_[node].inputs.push_back(input);
  instances_[input].last_used_at = kernels_;
}

bool NodeTable::fuse(uint32_t node, uint32_t into) {
  if (instances_[node].fused_into == into) return true;
  uint32_t outer = into;
  for (size_t depth = 0; outer != kNone; outer = instances_[outer].fused_into) {
    if (outer == node || ++depth > kMaxGroupNodes) return false;
  }
  // A cheap node may be computed again in each of its consumers.
  if (instances_[node].fused_into == kNone) instances_[node].fused_into = into;
  instances_[into].fused.push_back(node);
  return true;
}

void NodeTable::note_kernel(uint32_t node) {
  instances_[node].computed = true;
  instances_[node].last_used_at = kernels_;
  for (const uint32_t input : instances_[node].inputs) instances_[input].last_used_at = kernels_;
  ++kernels_;
}

void NodeTable::fold(model::Trace& trace) {
  if (instances_.empty()) return;
  trace.built_graph.graph = static_cast<uint32_t>(trace.graphs.size());
  model::Graph graph;
  for (const model::Graph& other : trace.graphs) graph.family = std::max(graph.family, other.family + 1);

  std::map<std::vector<int64_t>, Twins> twins_of;
  std::vector<uint32_t> first_holders;
  std::vector<int64_t> key;
  for (const NodeInstance& node : instances_) {
    key = {static_cast<int64_t>(node.op),
           static_cast<int64_t>(node.fused_op),
           static_cast<int64_t>(node.dtype),
           static_cast<int64_t>(node.name),
           node.op_code,
           node.bytes,
           node.implicit};
    key.insert(key.end(), node.shape.begin(), node.shape.end());
    // An input that was declared after its consumer has no place yet, and goes by its op.
    for (const uint32_t input : node.inputs)
      key.push_back(input < folded_.size() ? int64_t{folded_[input]} : -1 - static_cast<int64_t>(instances_[input].op));
    Twins& twins = twins_of[key];
    const uint32_t index = twins.take(node.declared_at).value_or(graph.node_count);
    twins.hold(index, node.last_used_at);
    if (index == graph.node_count) {
      ++graph.node_count;
      graph.tensors.push_back(tensor_of(node, trace.strings));
      trace.built_graph.nodes.push_back({node.op, node.op_code, 0, 0, node.implicit});
      first_holders.push_back(static_cast<uint32_t>(folded_.size()));
    }
    trace.built_graph.nodes[index].runs += node.runs;
    ++trace.built_graph.nodes[index].repeats;
    folded_.push_back(index);
  }
  for (uint32_t index = 0; index < graph.node_count; ++index) {
    const std::vector<uint32_t>& inputs = instances_[first_holders[index]].inputs;
    auto& sources = graph.tensors[index].sources;
    for (size_t slot = 0; slot < std::min(inputs.size(), sources.size()); ++slot) sources[slot] = folded_[inputs[slot]];
    trace.run.count_lost("edges_past_the_tenth_of_a_node", std::ssize(inputs) - std::ssize(sources));
  }
  trace.graphs.push_back(std::move(graph));
}

std::vector<uint32_t> NodeTable::group_of(uint32_t node) const {
  std::vector<uint32_t> members = {node};
  for (size_t next = 0; next < members.size(); ++next) {
    const std::vector<uint32_t>& fused = instances_[members[next]].fused;
    members.insert(members.end(), fused.begin(),
                   fused.begin() + static_cast<ptrdiff_t>(std::min(fused.size(), kMaxGroupNodes - members.size())));
  }
  std::sort(members.begin() + 1, members.end());
  members.erase(std::unique(members.begin() + 1, members.end()), members.end());
  std::rotate(members.begin(), members.begin() + 1, members.end());
  for (uint32_t& member : members) member = folded_[member];
  return members;
}

}  // namespace opscope::read
