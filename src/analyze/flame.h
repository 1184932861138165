// A profile as a tree of stacks, for flame graphs.
#pragma once

#include "analyze/profile.h"
#include "analyze/table.h"

namespace opscope::analyze {

struct FlameNode {
  std::string name;
  double total_ns = 0;  // its children's included
  double self_ns = 0;
  std::vector<FlameNode> children;  // in order of their first appearance
};

// Under a root named `all`: phase, layer and op for ggml, and scopes as they nested for a runtime that declares them.
FlameNode flame_tree(const Profile& profile);

// Each stack that has self time, from the root's children down and joined by `;`, largest first.
Table stacks_table(const FlameNode& root);
Table flame_table(const Profile& profile);

}  // namespace opscope::analyze
