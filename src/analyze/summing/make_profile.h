// Reads a run once, and sums it up.
#pragma once

#include "analyze/profile/profile.h"
#include "model/source.h"

namespace opscope::analyze {

Profile make_profile(const model::Source& source, const Filter& filter, const Wanted& wanted);

}  // namespace opscope::analyze
