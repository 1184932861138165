// What changes as a run goes on. Long series are thinned in a way that keeps their peaks.
#pragma once

#include <functional>

#include "analyze/report.h"

namespace opscope::analyze {

// Each step's time, and under `op:NAME` the part of it that each of the largest ops took.
Table steps_table(const Profile& profile);

// Points of name, unit, time and value. A value holds until the next point of its name.
Table counter_points_table(const Profile& profile, const Report& report);

// At most about `most` of the indices below `count`: of each group of neighbours, the one with the largest value.
std::vector<size_t> peaks_among(size_t count, size_t most, const std::function<double(size_t)>& value_of);

}  // namespace opscope::analyze
