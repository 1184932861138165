// The phases that a program marks through the C API.
#pragma once

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// Gives each step the innermost phase that was open on its thread when it began or, failing that, in its process.
void assign_marked_phases(const model::Trace& trace, Timeline& timeline);

}  // namespace opscope::analyze
