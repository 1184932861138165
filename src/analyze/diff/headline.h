// What a diff says first: which side is which, and what changed in each phase.
#pragma once

#include "analyze/diff/changes.h"

namespace opscope::analyze {

// A line for each side, with the settings that tell them apart, and the hardware.
std::vector<std::string> describe_sides(const DiffSide& a, const DiffSide& b);

// Names the rows that moved the same way as their phase, or else any that clearly moved. `weights` are the same time by
// weight, where the rows are by op.
std::optional<Finding> sum_up(const Difference& phase, const std::vector<Difference>& rows,
                              const std::vector<Difference>& weights, const std::string& unit);

}  // namespace opscope::analyze
