// Saves pages, for `view` and for `report --html-viewer`.
#pragma once

#include "library/results.h"
#include "os/output_file.h"

namespace opscope::cli {

// Empty is the default, and 0 is no limit.
size_t parse_max_spans(std::string_view option, const std::string& text);

// Before a run goes into a page or an export.
void make_shareable(library::FilteredRun& run);

// Tells what detail the page leaves out.
void save_page(const write::Page& page, const os::Destination& destination);

}  // namespace opscope::cli
