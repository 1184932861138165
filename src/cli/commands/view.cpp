#include <filesystem>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/reading.h"
#include "cli/output/pages.h"
#include "cli/output/terminal.h"
#include "launch/browser.h"

namespace opscope::cli {
namespace {

struct ViewFlags {
  std::vector<std::string> first;
  std::vector<std::string> second;
  std::string output;
  std::string max_spans;
  bool no_open = false;
  ReadingFlags reading;
};

using Sides = std::vector<std::vector<std::string>>;

Sides sides_of(const ViewFlags& flags) {
  if (!flags.second.empty()) return {flags.first, flags.second};
  if (flags.first.size() > 2) {
    throw base::usage_error(
        "view takes one file, two to compare, or several a side as `A1 A2 --vs B1 B2`; see `opscope view --help`");
  }
  Sides sides;
  for (const std::string& path : flags.first) sides.push_back({path});
  return sides;
}

std::string default_stem(const Sides& sides) {
  const auto stem = [](const std::string& path) { return path == "-" ? "stdin" : std::filesystem::path(path).stem(); };
  const std::string& first = sides[0][0];
  if (sides.size() > 1) return stem(first).string() + "-vs-" + stem(sides[1][0]).string();
  return std::filesystem::is_regular_file(first) ? first : "opscope";
}

write::Page make_page(const ViewFlags& flags, const Sides& paths) {
  const library::OpenOptions options = flags.reading.parse();
  const size_t max_spans = parse_max_spans("--max-spans", flags.max_spans);
  std::vector<std::vector<library::FilteredRun>> sides(paths.size());
  for (size_t side = 0; side < paths.size(); ++side) {
    for (const std::string& path : paths[side]) make_shareable(sides[side].emplace_back(library::open(path, options)));
  }
  return library::page(sides, max_spans);
}

int view(const ViewFlags& flags) {
  const Sides sides = sides_of(flags);
  const os::Destination output = flags.output.empty()
                                     ? outputs().by_default(default_stem(sides), ".html", base::output::kPage)
                                     : outputs().named(flags.output, base::output::kPage);
  save_page(make_page(flags, sides), output);
  if (output.is_stream()) return kSuccess;
  const std::string path = std::filesystem::absolute(output.path).lexically_normal().string();
  print(stdout, path + "\n");
  if (!flags.no_open) launch::open_in_browser(path);
  return kSuccess;
}

}  // namespace

Command view_command() {
  static ViewFlags flags;
  std::vector<Option> options = {
      {"FILES", "", "A capture or another tool's file; or two, to compare them", &flags.first, {}, true},
      {"--vs", "FILES", "Side B's captures, where FILES are side A's", &flags.second, {}, false, true},
      output_option("-o,--output", "FILE", "Where to save the page; - is standard output (default: FILE.html)",
                    &flags.output),
      {"--no-open", "", "Only save the page, and print its path", &flags.no_open},
      {"--max-spans", "N", "Keep at most N spans in the timeline; 0 keeps all (default: 6000000)", &flags.max_spans},
      flags.reading.roof_option(),
      flags.reading.rpc_server_option(),
  };
  for (Option& option : flags.reading.options()) options.push_back(std::move(option));
  return {"view",
          "Show a run, or what changed between two, as one page that needs no network",
          "FILE | A B | A1 A2... --vs B1 B2...",
          options,
          {{"opscope view llama-cli.opscope", "Open the page in the browser"},
           {"opscope view before.opscope after.opscope -o change.html", "One file to attach to a bug report"},
           {"opscope view server.opscope --from 2m --until 130s", "Every span of one stretch of a long run"}},
          [] { return view(flags); }};
}

}  // namespace opscope::cli
