#include "cli/output/pages.h"

#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "launch/browser.h"
#include "os/conventions.h"

namespace opscope::cli {
namespace {

privacy::Identity own_identity() {
  const char* home = std::getenv(os::kHomeVariable);
  return {home ? home : "", launch::host_name()};
}

}  // namespace

size_t parse_max_spans(std::string_view option, const std::string& text) {
  const size_t count = text.empty() ? analyze::kDefaultMaxSpans : parse_count(option, text);
  return count == 0 ? SIZE_MAX : count;
}

void make_shareable(library::FilteredRun& run) { library::make_shareable(run, own_identity()); }

void save_page(const write::Page& page, const os::Destination& destination) {
  destination.write(write::to_html(page, own_identity()));
  for (const analyze::RunView& run : page.runs) {
    for (const table::Note& note : run.report.notes) {
      if (note.id.ends_with("-left-out")) tell(page.runs.size() > 1 ? run.name + ": " + note.text : note.text);
    }
  }
}

}  // namespace opscope::cli
