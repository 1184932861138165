#include "write/export/export.h"

#include <fmt/format.h>

#include "base/error.h"
#include "write/cells.h"

namespace opscope::write {

void require_timeline(const analyze::Profile& profile, Output& output) {
  if (!profile.survey.has_spans) {
    throw base::usage_error(!profile.catalog.run.covers_all_time
                                ? "the file has totals and no timeline; it can be exported as folded or sqlite"
                                : "nothing was recorded; `opscope report` says why");
  }
  if (!profile.catalog.tallies.empty()) output.remarks.emplace_back("Ops whose start is not known are left out.");
  if (profile.is_sampled()) {
    output.remarks.emplace_back(
        "Only the sampled graphs have ops. opscope scales them to the whole run, and other tools do not; "
        "`run --cpu every --gpu every` times them all.");
  }
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text, true)) {
    if (static_cast<unsigned char>(c) < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      quoted.append(c == '"' || c == '\\' ? "\\" : "") += c;
    }
  }
  return quoted + '"';
}

}  // namespace opscope::write
