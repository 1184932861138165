// The head of a report: what was run, its totals, and what the capture lacks.
#pragma once

#include "analyze/report.h"

namespace opscope::analyze {

void add_summary(const Profile& profile, Report& report);

}  // namespace opscope::analyze
