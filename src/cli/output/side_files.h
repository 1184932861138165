// The files that some sections of a report leave beside the capture.
#pragma once

#include "library/results.h"

namespace opscope::cli {

// Notes in the report where they are or, since its tables are still worth having, why they could not be written.
void save_side_files(const std::string& capture, library::Reported& reported);

}  // namespace opscope::cli
