// Lets the calls in which every thread was timed stand in for those in which only the op was.
#pragma once

#include "analyze/pieces/op_sums.h"

namespace opscope::analyze {

// What to multiply a team's sampled threads by.
struct TeamWeight {
  model::Weight all;
  double waits = 1;  // on top of that, so that the threads' mean wait is the sum of the ops' waits
};

// Gives each total that has a thread sample its wait.
std::map<Team, TeamWeight> scale_up_thread_samples(const model::Catalog& catalog, std::vector<OpTotal>& totals,
                                                   std::span<const ThreadTotal> threads);

}  // namespace opscope::analyze
