// Tables of what only other tools' files hold.
#pragma once

#include "analyze/profile.h"
#include "analyze/table.h"

namespace opscope::analyze {

// The stages of a log that add up: none of them lies within another.
Table logged_phases_table(const Profile& profile);
// Every stage of a log, each under the one that encloses it.
Table stages_table(const Profile& profile);
// The phases of a log, in the form of `--by phase`.
Table rows_by_logged_phase(const Profile& profile);
// The frames of folded stacks, by their own weight.
Table rows_by_frame(const Profile& profile);

}  // namespace opscope::analyze
