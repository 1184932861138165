// What a report must say of its own limits: what the file lacks, and which figures are less than exact.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// Those that hold for the run whatever is asked about it.
std::vector<Note> notes_on_run(const Profile& profile);
// Those that follow from the filter, or from the run's length.
std::vector<Note> notes_on_profile(const Profile& profile);

}  // namespace opscope::analyze
