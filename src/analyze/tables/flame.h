// A profile as a tree of stacks, for flame graphs.
#pragma once

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

// Under a root named `all`: phase, layer, op and functions for ggml, and scopes as they nested for a runtime that tells
// them. The profile must have been made with `nested_stacks`.
FlameNode flame_tree(const Profile& profile);

// Each stack that has self time, from the root's children down and joined by `;`, largest first.
Table stacks_table(const FlameNode& root);

}  // namespace opscope::analyze
