#include "read/api/fused_nodes.h"

#include <algorithm>
#include <set>

namespace opscope::read {
namespace {

using model::kNone;

// The ops in a name such as `fused[BRIGHTNESS+LUT]`.
std::vector<std::string_view> stages_of(std::string_view name) {
  std::vector<std::string_view> stages;
  if (name.find('[') == std::string_view::npos || !name.ends_with(']')) return stages;
  name = name.substr(name.find('[') + 1);
  for (size_t end = 0; !name.empty(); name.remove_prefix(end + 1)) {
    end = std::min(name.find('+'), name.size() - 1);
    stages.push_back(name.substr(0, end));
  }
  return stages;
}

class Chains {
 public:
  Chains(NodeTable& nodes, uint32_t first_node) : nodes_(nodes) {
    for (uint32_t index = first_node; index < nodes.size(); ++index) {
      const NodeInstance& node = nodes[index];
      if (node.inputs.empty() || node.computed) continue;
      if (node.runs == 0) idle_.insert(index);
      if (node.runs == 0) by_first_input_.emplace(node.inputs[0], index);
    }
  }

  // From the oldest node that nothing has computed, down through its readers.
  std::vector<uint32_t> take_oldest(size_t length) {
    std::vector<uint32_t> chain;
    for (uint32_t node = idle_.empty() ? kNone : *idle_.begin(); node != kNone && chain.size() < length;
         node = idle_reader_of(node)) {
      idle_.erase(chain.emplace_back(node));
    }
    return chain;
  }

  // Up from the result. Where its edges were redrawn around a member, that member reads the same first input.
  std::vector<uint32_t> take_ending_in(uint32_t result, size_t length) {
    std::vector<uint32_t> chain = {result};
    idle_.erase(result);
    while (chain.size() < length && !nodes_[chain.back()].inputs.empty()) {
      const uint32_t input = nodes_[chain.back()].inputs[0];
      const uint32_t member = idle_.contains(input) ? input : idle_reader_of(input);
      if (member == kNone || member > result) break;
      idle_.erase(chain.emplace_back(member));
    }
    std::ranges::sort(chain.begin(), chain.end(), {}, [&](uint32_t node) { return node == result ? kNone : node; });
    return chain;
  }

 private:
  uint32_t idle_reader_of(uint32_t input) {
    for (auto entry = by_first_input_.lower_bound(input); entry != by_first_input_.end() && entry->first == input;
         entry = by_first_input_.erase(entry)) {
      if (idle_.contains(entry->second)) return entry->second;
    }
    return kNone;
  }

  NodeTable& nodes_;
  std::set<uint32_t> idle_;
  std::multimap<uint32_t, uint32_t> by_first_input_;
};

}  // namespace

void find_fused_nodes(std::span<LoggedScope* const> kernels, uint32_t first_node, NodeTable& nodes,
                      model::Strings& strings) {
  Chains chains(nodes, first_node);
  std::map<model::StringId, uint32_t> latest_result;
  for (LoggedScope* kernel : kernels) {
    if (kernel->node != kNone && !nodes[kernel->node].fused.empty()) continue;
    const std::vector<std::string_view> stages = stages_of(strings[kernel->name]);
    const size_t length = std::max<size_t>(stages.empty() ? kernel->op_code - kFirstFusedOpCode : stages.size(), 2);
    const std::vector<uint32_t> chain =
        kernel->node == kNone ? chains.take_oldest(length) : chains.take_ending_in(kernel->node, length);
    // With no node left to explain, it is the same kernel run again.
    if (chain.empty() && latest_result.contains(kernel->name)) kernel->node = latest_result[kernel->name];
    if (chain.empty()) continue;
    kernel->node = latest_result[kernel->name] = chain.back();
    for (size_t i = 0; i < chain.size(); ++i) {
      if (chain.size() == stages.size()) nodes[chain[i]].fused_op = strings.intern(stages[i]);
      if (i + 1 < chain.size()) nodes.fuse(chain[i], chain.back());
    }
    if (chain.size() > 1) continue;
    nodes[kernel->node].op = kernel->name;
    nodes[kernel->node].op_code = kernel->op_code;
  }
}

}  // namespace opscope::read
