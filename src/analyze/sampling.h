// Lets the splits whose ops were timed stand in for those that sampling passed over.
#pragma once

#include "model/trace.h"

namespace opscope::analyze {

// What to multiply a split's counts and times by. Both are 0 for a split that is left out or has no ops.
struct Weight {
  double calls = 0;
  double time = 0;
};

struct Weighting {
  std::vector<Weight> weights;    // for each split
  std::vector<uint32_t> untimed;  // splits with no ops and none like them
  size_t timed = 0;
  size_t estimated = 0;
};

// `stage_of` gives each split's stage, or kNone to leave it out. Splits stand in only within their stage.
Weighting weigh_splits(const model::Trace& trace, const std::vector<uint32_t>& stage_of);

}  // namespace opscope::analyze
