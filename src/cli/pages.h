// Saves pages, for `view` and for `report --html-viewer`.
#pragma once

#include "write/page/page.h"

namespace opscope::cli {

// Empty is the default, and 0 is no limit.
size_t parse_max_spans(std::string_view option, const std::string& text);

// Throws if the page would take the place of the file that it shows.
void check_page_path(const std::string& page_path, const std::string& input_path);

// `path` is the file's that was read.
analyze::RunView view_of(const analyze::Profile& profile, const std::string& path, size_t max_spans);

// To standard output if `path` is `-`. Tells what detail the page leaves out.
void save_page(const write::Page& page, const std::string& path);

}  // namespace opscope::cli
