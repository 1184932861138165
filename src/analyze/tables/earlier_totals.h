// What stays of the part of a capture that is dropped to keep it within its limit on disk.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// With those that the capture already holds. The profile needs all of its requests.
std::vector<model::EarlierTotal> totals_to_keep(const Profile& profile);

}  // namespace opscope::analyze
