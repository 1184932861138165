// The files that some sections of a report leave beside the capture.
#pragma once

#include "analyze/report.h"

namespace opscope::cli {

// Notes in the report where they are or, since its tables are still worth having, why they could not be written.
void save_side_files(const analyze::Profile& profile, const std::string& capture, analyze::Report& report);

}  // namespace opscope::cli
