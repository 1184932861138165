// What limits a run, and what to do about it.
#pragma once

#include "analyze/profile.h"
#include "analyze/table.h"

namespace opscope::analyze {

// Most time at stake first. A rule that fires for several stages is reported for the one with the most.
std::vector<Finding> find_findings(const Profile& profile);

}  // namespace opscope::analyze
