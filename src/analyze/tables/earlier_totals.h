// What stays of the part of a capture that is dropped to keep it within its limit on disk.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// Of its requests, phases and ops, together with the earlier totals that it has already.
std::vector<model::EarlierTotal> totals_of(const Profile& profile);
// Without those of which nothing is left.
std::vector<model::EarlierTotal> difference(std::vector<model::EarlierTotal> whole,
                                            const std::vector<model::EarlierTotal>& part);

}  // namespace opscope::analyze
