#include "cli/pages.h"

#include <filesystem>

#include "cli/terminal.h"
#include "cli/values.h"
#include "launch/browser.h"

namespace opscope::cli {

size_t parse_max_spans(std::string_view option, const std::string& text) {
  const size_t count = text.empty() ? analyze::kDefaultMaxSpans : parse_count(option, text);
  return count == 0 ? SIZE_MAX : count;
}

void check_page_path(const std::string& page_path, const std::string& input_path) {
  if (std::error_code missing; std::filesystem::equivalent(page_path, input_path, missing))
    throw std::runtime_error("the page would overwrite " + input_path + "; give it another name");
}

analyze::RunView view_of(const analyze::Profile& profile, const std::string& path, size_t max_spans) {
  return analyze::make_view(profile, path == "-" ? "standard input" : std::filesystem::path(path).filename().string(),
                            max_spans);
}

void save_page(const write::Page& page, const std::string& path) {
  const char* home = std::getenv("HOME");
  const std::string html = write::to_html(page, {home ? home : "", launch::host_name()});
  path == "-" ? print(stdout, html) : save(path, html);
  for (const analyze::RunView& run : page.runs) {
    for (const model::Note& note : run.report.notes) {
      if (note.id.ends_with("-left-out")) tell(page.runs.size() > 1 ? run.name + ": " + note.text : note.text);
    }
  }
}

}  // namespace opscope::cli
