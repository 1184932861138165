// Adds what a runtime declared to a report.
#pragma once

#include "analyze/report.h"

namespace opscope::analyze {

void add_declared_sections(const Profile& profile, const ReportOptions& options, Report& report);

}  // namespace opscope::analyze
