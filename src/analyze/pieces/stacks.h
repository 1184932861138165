// Trees of stacks, for flame graphs.
#pragma once

#include "analyze/pieces/selection.h"

namespace opscope::analyze {

struct FlameNode {
  std::string name;
  double total_ns = 0;  // its children's included
  double self_ns = 0;
  std::vector<FlameNode> children;  // in order of their first appearance
};

class TreeBuilder {
 public:
  static constexpr uint32_t kRoot = 0;

  uint32_t child(uint32_t parent, std::string_view name) {
    if (frames_[parent].depth == kMaxDepth) return parent;
    const auto [entry, is_new] = known_.try_emplace({parent, names_.intern(name)}, frames_.size());
    if (is_new) {
      frames_[parent].children.push_back(entry->second);
      frames_.push_back({entry->first.second, frames_[parent].depth + 1, 0, {}});
    }
    return entry->second;
  }
  void add(uint32_t frame, double self_ns) { frames_[frame].self_ns += self_ns; }

  FlameNode build(uint32_t index = kRoot) const {
    const Frame& frame = frames_[index];
    FlameNode node{names_[frame.name], frame.self_ns, frame.self_ns, {}};
    for (const uint32_t below : frame.children) {
      FlameNode built = build(below);
      node.total_ns += built.total_ns;
      if (built.total_ns > 0) node.children.push_back(std::move(built));
    }
    return node;
  }

 private:
  // Deeper frames count as their ancestor's own time.
  static constexpr uint32_t kMaxDepth = 128;

  struct Frame {
    model::StringId name{};
    uint32_t depth = 0;
    double self_ns = 0;
    std::vector<uint32_t> children;
  };
  model::Strings names_;
  std::vector<Frame> frames_ = {Frame{names_.intern("all"), 0, 0, {}}};
  std::map<std::pair<uint32_t, model::StringId>, uint32_t> known_;
};

// Stacks as they nested in time. Nothing for a trace whose work is ggml's graphs, in which ops do not nest.
std::optional<FlameNode> nested_stacks_of(const Selection& selection);

}  // namespace opscope::analyze
