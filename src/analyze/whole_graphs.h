// Graphs as the program built them: the splits that ran together, in order.
#pragma once

#include "analyze/profile.h"

namespace opscope::analyze {

struct WholeGraph {
  uint32_t stage = 0;
  std::vector<const model::Split*> splits;  // those whose nodes are known
};

// Each distinct one of each stage, once.
std::vector<WholeGraph> whole_graphs_of(const Profile& profile);

}  // namespace opscope::analyze
