// The registry, presets and problems as reports.
#pragma once

#include "flags/check.h"
#include "table/report.h"

namespace opscope::tune {

// The flags and presets in whose names, registry or purpose all of `words` occur.
table::Report list_report(const flags::Registry& registry, const flags::Words& words);
// Of a flag, by any of its names, or of a preset. Throws, with a suggestion, if it is neither.
table::Report explain_report(const flags::Registry& registry, const std::string& name);
table::Report reference_report(const flags::Registry& registry);
table::Report problems_report(const flags::Problems& problems);

}  // namespace opscope::tune
