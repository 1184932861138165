// The page of `opscope view`: one HTML file that holds its code and its data.
#pragma once

#include "analyze/view/view.h"
#include "privacy/anonymous.h"

namespace opscope::write {

struct Page {
  std::vector<analyze::RunView> runs;
  std::vector<std::pair<std::string, table::Report>> diffs;  // of the two runs, under each key
};

std::string to_html(const Page& page, const privacy::Identity& identity);

// The parts of the page's data. viewer/types.d.ts describes the first, and viewer/data/lanes.js reads the second.
std::string page_json(const Page& page, const privacy::Identity& identity);
std::string encode_rows(const std::vector<analyze::TimelineRow>& rows);

}  // namespace opscope::write
