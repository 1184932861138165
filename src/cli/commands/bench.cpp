#include "rerun/bench.h"

#include "cli/options/builds.h"
#include "cli/options/reporting.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "rerun/worker.h"
#include "write/cells.h"

namespace opscope::cli {
namespace {

struct BenchFlags {
  std::string path;
  std::string build;
  std::string rival;
  std::string top;
  std::string runs;
  std::string time;
  std::string format;
  ReadingFlags reading;
};

// The ops run here, so the roofs are this machine's, wherever the capture is from.
analyze::Profile profile_with_own_roofs(const BenchFlags& flags) {
  library::FilteredRun run = library::open(flags.path, flags.reading.parse());
  run.source.amend([](model::Trace& piece) {
    std::vector<model::Roof>& roofs = piece.run.roofs;
    roofs.erase(roofs.begin(), roofs.end() - static_cast<ptrdiff_t>(piece.run.given_roofs));
  });
  library::add_measured_roofs(run, cached_roofs());
  return library::sum_up(run, {});
}

int run_bench(const BenchFlags& flags) {
  rerun::check_workers_can_run();
  rerun::BenchRequest request;
  if (!flags.top.empty()) request.most_cases = parse_count("--top", flags.top);
  if (request.most_cases == 0) request.most_cases = SIZE_MAX;
  if (!flags.runs.empty()) request.effort.processes = parse_count("--runs", flags.runs, kMostRuns);
  if (request.effort.processes < 2)
    throw base::usage_error("--runs must be at least 2, since the interval is over them");
  if (!flags.time.empty()) request.effort.time_ns = parse_time_ns("--seconds", flags.time);
  if (request.effort.time_ns <= 0) throw base::usage_error("--seconds must be more than 0");
  const std::optional<rerun::Build> named = flags.build.empty() ? std::nullopt : std::optional(build_in(flags.build));
  const std::optional<rerun::Build> rival = flags.rival.empty() ? std::nullopt : std::optional(build_in(flags.rival));
  request.builds_for = [&](const model::Process& process) {
    std::vector<rerun::Build> builds = {named ? *named : noted_build_of(process)};
    if (rival) builds.push_back(*rival);
    return builds;
  };
  const analyze::Profile profile = profile_with_own_roofs(flags);
  std::optional<ProgressLine> line(std::in_place);
  request.progress = [&](std::string_view what, double done) { line->show("Running " + write::printable(what), done); };
  const rerun::Benched benched = rerun::bench(profile, request);
  line.reset();
  print_report(benched.report, !flags.format.empty() ? flags.format : rival ? "md" : "text");
  return benched.has_failed ? kThresholdFailed : kSuccess;
}

}  // namespace

Command bench_command() {
  static BenchFlags flags;
  Command command{"bench",
                  "Run a capture's hottest ops alone, on its build of ggml or on two builds in turn",
                  "FILE [OPTIONS]",
                  {},
                  {},
                  {}};
  command.options = {
      {"FILE", "", "A capture", &flags.path, {}, true},
      {"--build", "DIR", "The build of ggml to run on; by default the one that the capture was made with here",
       &flags.build},
      {"--vs", "DIR", "A second build, whose speed and results are held against the first's", &flags.rival},
      {"--top", "N", "Run the N ops and shapes with the most time, 5 by default; 0 runs all", &flags.top},
      {"--runs", "N", "Processes for each op and build, 5 by default; more narrow the interval", &flags.runs},
      {"--seconds", "TIME", "How long those compute in all, 1.5 by default", &flags.time},
      format_option(flags.format),
  };
  for (Option& option : flags.reading.options()) {
    if (option.names != "--weight") command.options.push_back(std::move(option));
  }
  command.options.push_back(flags.reading.roof_option());
  command.examples = {
      {"opscope bench llama-bench.opscope", "The five hottest ops, beside their recorded times"},
      {"opscope bench llama-bench.opscope --name ffn_down --build master/build --vs mine/build",
       "A table for a pull request; the status is 1 if the results differ"},
  };
  command.run = [] { return run_bench(flags); };
  return command;
}

}  // namespace opscope::cli
