#include "analyze/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/diff/matching.h"
#include "analyze/naming/command_line.h"
#include "base/error.h"
#include "cli/options/quiet_run.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "os/conventions.h"
#include "os/files.h"
#include "tune/run/kept_folder.h"

namespace opscope::cli {
namespace {

using analyze::DiffSide;

struct DiffFlags {
  std::vector<std::string> first;
  std::vector<std::string> second;
  std::string runs;
  std::string keep;
  std::string by = "op";
  std::string format = "text";
  std::string top;
  std::string fail_above;
  std::string tolerance;
  ReadingFlags reading;
};

std::array<DiffSide, 2> load_sides(const DiffFlags& flags, const library::OpenOptions& options) {
  if (flags.second.empty() && flags.first.size() != 2) {
    throw base::usage_error(
        "diff takes two captures, or several a side as `A1 A2 --vs B1 B2`; see `opscope diff --help`");
  }
  std::array<DiffSide, 2> sides;
  for (const std::string& path : flags.first)
    sides[flags.second.empty() && !sides[0].empty() ? 1 : 0].emplace_back(library::open(path, options));
  for (const std::string& path : flags.second) sides[1].emplace_back(library::open(path, options));
  return sides;
}

// In the order A B B A …, so that a steady drift falls on both alike.
std::array<DiffSide, 2> run_sides(const DiffFlags& flags, const library::OpenOptions& options) {
  const uint32_t runs = parse_count("--run", flags.runs, kMostRuns);
  if (flags.first.size() != 2 || !flags.second.empty() || runs == 0) {
    throw base::usage_error(
        "--run takes a number of runs and two quoted commands, as in `opscope diff --run 5 'CMD A' 'CMD B'`");
  }
  const os::TemporaryDirectory scratch;
  if (!flags.keep.empty()) tune::open_kept_folder(flags.keep);
  const auto path_of = [&](uint32_t turn, size_t side) {
    return fmt::format("{}/{}{}.opscope", flags.keep.empty() ? scratch.path() : flags.keep, side == 0 ? "a" : "b",
                       turn / 2 + 1);
  };

  std::array<DiffSide, 2> sides;
  for (uint32_t turn = 0; turn < 2 * runs; ++turn) {
    const size_t side = (turn + 1) / 2 % 2;
    const std::string log = scratch.path() + "/log";
    ProgressLine progress(true);
    progress.show(fmt::format("Run {} of {}", turn + 1, 2 * runs), turn / (2.0 * runs));
    std::vector<std::string> command(os::kShellCommand.begin(), os::kShellCommand.end());
    command.push_back(flags.first[side]);
    analyze::DiffInput& input = sides[side].emplace_back(library::open(
        record_quietly({command, {}, log}, path_of(turn, side), side == 0 ? "command A" : "command B"), options));
    if (input.outline.survey.splits == 0)
      throw base::usage_error(
          fmt::format("command {} computed no ggml graph; try it under `opscope run`", side == 0 ? "A" : "B"));
    // As recorded, and so without its prompt.
    input.run.name = analyze::CommandLine(input.outline.catalog.run.processes.front().command).abridged();
  }
  return sides;
}

int compare(const DiffFlags& flags) {
  analyze::DiffOptions options{{flags.by}};
  const library::OpenOptions opening = flags.reading.parse();
  if (!flags.top.empty()) options.top = parse_count("--top", flags.top);
  if (!flags.fail_above.empty()) options.fail_above = parse_percentage("--fail-above", flags.fail_above);
  if (!flags.tolerance.empty()) options.tolerance = parse_percentage("--tolerance", flags.tolerance);
  const auto [a, b] = flags.runs.empty() ? load_sides(flags, opening) : run_sides(flags, opening);
  const analyze::Diff diff = library::diff(a, b, options);
  print(stdout, render(diff.report, flags.format, stdout));
  return diff.failed ? kThresholdFailed : diff.is_too_noisy ? kTooNoisy : kSuccess;
}

}  // namespace

Command diff_command() {
  static DiffFlags flags;
  std::vector<Option> options = {
      {"FILES", "", "Two captures; or side A's; or, with --run, two commands", &flags.first, {}, true},
      {"--vs", "FILES", "Side B's captures", &flags.second, {}, false, true},
      {"--run", "N", "Run each of two shell commands N times, in turns, and compare those", &flags.runs},
      output_option("--keep", "FOLDER", "Keep the captures that --run makes", &flags.keep),
      {"--fail-above", "PERCENT",
       "Exit with 1 if a phase is this much slower in B beyond noise, or with --numerics if a tensor differs this "
       "much; 3 if other programs hid the answer",
       &flags.fail_above},
      {"--tolerance", "PERCENT", "For captures with --numerics: how far tensors may differ; 1% by default",
       &flags.tolerance},
      {"--by", "KEY", "What to group changes by", &flags.by, {analyze::kDiffKeys.begin(), analyze::kDiffKeys.end()}},
      format_option(flags.format),
      {"--top", "N", "Show the N largest changes; 0 shows all", &flags.top},
  };
  for (Option& option : flags.reading.options()) options.push_back(std::move(option));
  return {"diff",
          "Show what changed between runs, by how much, and whether it is more than noise",
          "A B | A1 A2... --vs B1 B2... | --run N 'CMD A' 'CMD B'",
          options,
          {{"opscope diff --run 5 'llama-bench -m m.gguf -fa 0' 'llama-bench -m m.gguf -fa 1'",
            "Does flash attention help here?"},
           {"opscope diff main-*.opscope --vs branch-*.opscope --fail-above 3% --format md", "For a pull request"}},
          [] { return compare(flags); }};
}

}  // namespace opscope::cli
