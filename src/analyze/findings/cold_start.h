// What a phase's first steps spent on getting ready.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// The part of a stage's time between ops that only its first steps had.
double cold_gaps_ns(const Profile& profile, uint32_t stage);

}  // namespace opscope::analyze
