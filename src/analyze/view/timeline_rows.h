// Lays a run's spans out in the rows of a timeline.
#pragma once

#include "analyze/view/subjects.h"
#include "analyze/view/view.h"

namespace opscope::analyze {

// Adds the rows, the table `left_out` of the times whose spans did not fit, and a note on those.
void add_timeline(const FilteredRun& run, const Profile& profile, size_t max_spans, Subjects& subjects, RunView& view);

}  // namespace opscope::analyze
