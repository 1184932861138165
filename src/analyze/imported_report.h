// A report on another tool's file shows what that file can tell, and says what it cannot.
#pragma once

#include "analyze/report.h"

namespace opscope::analyze {

void fit_to_import(const Profile& profile, const ReportOptions& options, Report& report);

}  // namespace opscope::analyze
