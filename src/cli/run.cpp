#include <csignal>

#include "capture/profile_switch.h"
#include "cli/experiment_flags.h"
#include "cli/exporting.h"
#include "cli/recording_flags.h"
#include "cli/reporting.h"
#include "cli/roofs.h"
#include "cli/terminal.h"
#include "cli/tuning.h"
#include "cli/values.h"
#include "launch/recording.h"

namespace opscope::cli {
namespace {

struct RunFlags {
  launch::RecordingRequest request;
  Reporting reporting;
  RecordingFlags recording;
  ExperimentFlags experiments;
  RunPreset preset;
  bool quiet = false;
  bool no_peak = false;
  bool profile = false;
  std::string profile_output;
};

// As llama.cpp's cross-backend profiler would. Only its variable, and not the flag, sends the summary to stdout.
void write_profile(const RunFlags& flags, const std::string& capture_path) try {
  const char* variable = std::getenv(capture::kProfileVariable);
  const bool by_flag = flags.profile || !flags.profile_output.empty();
  if (!by_flag && !variable) return;
  const std::string target = by_flag ? flags.profile_output : variable;
  check_export_path(target, capture_path);
  const analyze::DiffInput input = read_with_timeline(capture_path);
  export_to({input.trace, input.timeline, {}}, capture::profile_format(target),
            capture::profiles_to_console(target) ? "-" : target, flags.profile && target.empty() ? stderr : stdout);
} catch (const std::exception& error) {
  tell(error.what());
}

// Whatever goes wrong here, the program has run, and its status is what counts.
void present(const RunFlags& flags, const launch::Recorded& recorded) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (recorded.path.empty()) return tell(recorded.warning);
  write_profile(flags, recorded.path);
  if (flags.quiet) return;
  try {
    const bool for_people = flags.reporting.is_for_people();
    if (for_people) print(stderr, "\n");
    model::Trace trace = read_showing_progress(recorded.path);
    if (!flags.no_peak && trace.run.why_incomplete.empty() && trace.run.experiments.empty())
      add_missing_roofs(trace, recorded.path);
    flags.reporting.report(std::move(trace), recorded.path, stderr);
    const char* more = flags.request.experiments.empty() ? " --all\n" : " --top 0\n";
    if (for_people) print(stderr, "\nFor more: opscope report " + shell_word(recorded.path) + more);
  } catch (const std::exception& error) {
    tell(error.what());
  }
}

}  // namespace

Command run_command() {
  static RunFlags flags;
  Command command{
      "run", "Record a program, report to stderr, and exit with its status", "[OPTIONS] -- PROGRAM [ARGUMENTS]", {}, {},
      {}};
  command.options = {
      {"-o,--output,--trace", "FILE", "Write the capture here; by default it gets a new name, PROGRAM.opscope",
       &flags.request.output},
      {"--no-peak", "", "Do not measure this machine's roofs, which the first run does once its program has ended",
       &flags.no_peak},
      {"-q,--quiet", "", "Only record; print no report", &flags.quiet},
      {"--profile", "", "Also print the summary of llama.cpp's cross-backend profiler", &flags.profile},
      {"--profile-output", "FILE", "Also save that profiler's report if FILE ends in .txt, or else its JSON",
       &flags.profile_output},
  };
  for (Option& option : flags.preset.options()) command.options.push_back(std::move(option));
  for (Option& option : flags.recording.options()) command.options.push_back(std::move(option));
  for (Option& option : flags.experiments.options()) command.options.push_back(std::move(option));
  for (Option& option : flags.reporting.options()) command.options.push_back(std::move(option));
  command.program = &flags.request.child.command;
  command.examples = {
      {"opscope run -- llama-cli -m model.gguf -p hello", "Profile a program as it is"},
      {"opscope run -o fa.opscope -- llama-bench -m model.gguf -fa 0,1", "Each test becomes a context of its own"},
      {"opscope run --numerics -- llama-cli -m model.gguf -p hello", "Where does the first NaN come from?"},
  };
  command.run = []() -> int {
    if (!flags.preset.apply(flags.request.child.command, flags.experiments.variable_prefixes())) return kSuccess;
    if (flags.request.child.command.empty())
      throw std::runtime_error("name a program to run, as in `opscope run -- llama-cli -m model.gguf`");
    flags.reporting.check();
    flags.recording.apply(flags.request);
    flags.request.variables = flags.preset.variables_in_effect();
    flags.experiments.apply(flags.request);
    flags.request.roofs = as_lines(cached_roofs());
    const launch::Recorded recorded = launch::record(flags.request);
    remove_unfinished_bundle(flags.request);
    present(flags, recorded);
    launch::exit_like(recorded.end);
  };
  return command;
}

}  // namespace opscope::cli
