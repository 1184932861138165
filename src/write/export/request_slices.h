// Requests as slices: a lane for each slot, and lanes for those that wait.
#pragma once

#include "write/export/slices.h"

namespace opscope::write {

// Its lanes are numbered from `first_lane` on.
Slices slices_of_requests(const analyze::Profile& profile, uint32_t first_lane);

}  // namespace opscope::write
