// The verdict on a run's largest cost, for when no rule has spoken of it.
#pragma once

#include "analyze/findings/rule.h"

namespace opscope::analyze {

// A report with no finding reads as "all is well", although the user has not been told where the time goes, nor how
// near that is to the hardware's limit. So the largest part of any phase is always judged, even when it is healthy.
Verdict judge_largest_cost(std::span<const Evidence> stages, const std::vector<Finding>& found);

}  // namespace opscope::analyze
