// Lets the calls in which every thread was timed stand in for those in which only the op was.
#pragma once

#include "analyze/pieces/op_sums.h"

namespace opscope::analyze {

// Gives each total that has a thread sample its wait. Returns what to multiply each team's sampled threads by.
std::map<Team, model::Weight> scale_up_thread_samples(const model::Catalog& catalog, std::vector<OpTotal>& totals);

}  // namespace opscope::analyze
