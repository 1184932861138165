// What limits a run, and what to do about it.
#pragma once

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

// What went wrong comes first, and then the most time at stake. A rule that fires for several stages is reported for
// the one with the most.
std::vector<Finding> find_findings(const Profile& profile);

}  // namespace opscope::analyze
