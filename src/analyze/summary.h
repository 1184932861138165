// The head of a report: what was run, its totals, and what the capture lacks.
#pragma once

#include "analyze/report.h"

namespace opscope::analyze {

// The models, hardware and version, in one line.
std::string describe_setup(const Profile& profile);

void add_summary(const Profile& profile, Report& report);

}  // namespace opscope::analyze
