// The processes of a run, and what can be plotted for each over time.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::write {

using analyze::Series;

std::vector<Series> counters_of(const analyze::Profile& profile);

// Positive, and unlike any other process's.
int32_t pid_of(const model::Catalog& catalog, uint32_t process);
std::string process_name(const model::Catalog& catalog, uint32_t process);

}  // namespace opscope::write
