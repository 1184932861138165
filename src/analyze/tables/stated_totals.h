// Tables of times that a file gives without their starts.
#pragma once

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

// The phases of a log that add up: none of them lies within another.
Table phase_totals_table(const Profile& profile);
// The phases of a log, in the form of `--by phase`.
Table rows_by_phase_total(const Profile& profile);
// The frames of folded stacks, by their own weight.
Table rows_by_frame(const Profile& profile);

}  // namespace opscope::analyze
