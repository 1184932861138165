
#include "analyze/naming/program.h"
#include "base/error.h"
#include "capture/profile_switch.h"
#include "cli/options/destinations.h"
#include "cli/options/experiment_flags.h"
#include "cli/options/metrics_flag.h"
#include "cli/options/recording_flags.h"
#include "cli/options/remote_flags.h"
#include "cli/options/reporting.h"
#include "cli/options/roofs.h"
#include "cli/options/tuning.h"
#include "cli/options/values.h"
#include "cli/output/exporting.h"
#include "cli/output/pages.h"
#include "cli/output/terminal.h"
#include "flags/words.h"
#include "launch/recording.h"
#include "os/files.h"
#include "os/process.h"
#include "privacy/redact.h"
#include "remote/recording.h"

namespace opscope::cli {
namespace {

struct RunFlags {
  launch::RecordingRequest request;
  Reporting reporting;
  RecordingFlags recording;
  MetricsFlag metrics;
  ExperimentFlags experiments;
  RunPreset preset;
  RemoteFlags remote;
  bool quiet = false;
  bool no_peak = false;
  bool profile = false;
  std::vector<std::string> typed_options;
  std::string output;
  std::string profile_output;
  std::optional<os::Destination> profile_destination;
};

// As llama.cpp's cross-backend profiler would. Only its variable, and not the flag, sends the summary to stdout.
std::optional<os::Destination> profile_destination(const RunFlags& flags) {
  const char* variable = std::getenv(capture::kProfileVariable);
  const bool by_flag = flags.profile || !flags.profile_output.empty();
  if (!by_flag && !variable) return std::nullopt;
  const std::string target = by_flag ? flags.profile_output : variable;
  const base::OutputKind kind = export_kind(capture::profile_format(target));
  if (!capture::profiles_to_console(target)) return outputs().named(target, kind);
  return os::Destination{flags.profile && target.empty() ? std::string(os::kStandardError) : "-", kind};
}

void write_profile(const os::Destination& destination, const std::string& capture_path) try {
  library::FilteredRun run = library::open(capture_path, ReadingFlags().parse());
  make_shareable(run);
  export_to(run, destination);
} catch (const std::exception& error) {
  tell(error.what());
}

launch::Recorded record_with_metrics(const RunFlags& flags) {
  launch::RecordingRequest request = flags.request;
  if (flags.metrics.is_given() && (!request.experiments.empty() || request.output.is_stream()))
    throw base::usage_error("--metrics reads the capture as it grows, so it needs a file on a disk and no experiment");
  const std::unique_ptr<metrics::Endpoint> endpoint = flags.metrics.listen();
  if (endpoint) request.on_created = [&](const std::string& path) { endpoint->follow(path); };
  return launch::record(std::move(request));
}

// The roofs are measured even for a quiet run, since `opscope peak` cannot be run there later.
launch::Recorded record_remotely(const RunFlags& flags) {
  launch::RecordingRequest request = flags.request;
  if (request.output.is_stream()) throw base::usage_error("--prefix needs a file on a disk for the capture");
  const std::unique_ptr<remote::Machine> machine = flags.remote.connect(request.child.command.at(0));
  const RoofSite site = roof_site_of(*machine);
  request.roofs = as_lines(cached_roofs(site));
  request.child.variables.insert(flags.preset.launch().variables.begin(), flags.preset.launch().variables.end());
  launch::Recorded recorded = remote::record(*machine, request, flags.preset.launch().unset, tell);
  try {
    if (!flags.no_peak) add_missing_roofs(library::open(recorded.path).sum_up({.ops = false}), recorded.path, site);
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return recorded;
}

// What needs the writer process, or the recorder with experiments.
std::vector<Option> local_only_options(RunFlags& flags) {
  std::vector<Option> options = flags.experiments.options();
  options.push_back(flags.metrics.option());
  options.push_back(flags.recording.stacks_option());
  std::ranges::move(flags.recording.limit_options(), std::back_inserter(options));
  return options;
}

// Whatever goes wrong here, the program has run, and its status is what counts.
void present(const RunFlags& flags, const launch::Recorded& recorded) {
  os::survive_closed_pipes();
  if (!recorded.warning.empty()) tell(recorded.warning);
  if (recorded.path.empty()) return;
  if (flags.profile_destination) write_profile(*flags.profile_destination, recorded.path);
  if (flags.quiet) return;
  try {
    const bool measures_roofs = !flags.no_peak && !flags.remote.is_given();
    const bool for_people = flags.reporting.is_for_people();
    if (for_people) print(stderr, "\n");
    flags.reporting.report(recorded.path, stderr, measures_roofs ? std::optional(this_machine()) : std::nullopt);
    const char* more = flags.request.experiments.empty() ? " --all\n" : " --top 0\n";
    if (for_people) print(stderr, "\nFor more: opscope report " + shell_word(recorded.path) + more);
  } catch (const std::exception& error) {
    tell(error.what());
  }
}

// Only a llama.cpp with the proposed profiler (pull request 21160) has these switches. Any other refuses them at once.
void suggest_moving_profile_switches(const RunFlags& flags, const launch::Recorded& recorded) try {
  const std::vector<std::string>& command = flags.request.child.command;
  std::vector<std::string> own = flags.typed_options;
  std::vector<std::string> left;
  const std::vector<std::string> shown =
      privacy::Redactor(flags.request.more_settings).command(command, os::is_executable_file);
  for (size_t at = 0; at < command.size(); ++at) {
    const bool takes_file = command[at] == "--profile-output" && at + 1 < command.size();
    // A path with the home folder as ~ would be quoted, and so could not be pasted.
    const bool is_private = shown[at].find(privacy::kRedacted) != std::string::npos;
    (takes_file || command[at] == "--profile" ? own : left).push_back(is_private ? shown[at] : command[at]);
    if (takes_file) own.push_back(command[++at]);
  }
  if (own == flags.typed_options || recorded.end.status == 0 || recorded.end.killed_by != 0 || recorded.path.empty())
    return;
  const analyze::Profile profile = library::open(recorded.path, ReadingFlags().parse()).sum_up({.ops = false});
  const bool is_llama_cpp =
      analyze::Program(model::Process{0, command, {}}).is_llama_cpp() || !profile.catalog.run.processes.empty();
  if (!is_llama_cpp || !profile.stages.empty()) return;
  print(stderr, fmt::format("\nA stock llama.cpp has no --profile or --profile-output, but opscope does. Put them "
                            "before --:\n  opscope {} -- {}\n",
                            flags::shell_words(own), flags::shell_words(left)));
} catch (const std::exception& error) {
  tell(error.what());
}

}  // namespace

Command run_command() {
  static RunFlags flags;
  Command command{
      "run", "Record a program, report to stderr, and exit with its status", "[OPTIONS] -- PROGRAM [ARGUMENTS]", {}, {},
      {}};
  command.options = {
      output_option("-o,--output,--trace", "FILE",
                    "Write the capture here; by default it gets a new name, PROGRAM.opscope", &flags.output),
      {"--no-peak", "", "Do not measure the machine's roofs, which the first run does once its program has ended",
       &flags.no_peak},
      {"-q,--quiet", "", "Only record; print no report", &flags.quiet},
      {"--profile", "", "Also print the summary of llama.cpp's cross-backend profiler", &flags.profile},
      output_option("--profile-output", "FILE",
                    "Also save that profiler's report if FILE ends in .txt, or else its JSON", &flags.profile_output),
  };
  for (Option& option : flags.preset.options()) command.options.push_back(std::move(option));
  for (Option& option : flags.remote.options()) command.options.push_back(std::move(option));
  for (Option& option : flags.recording.options()) command.options.push_back(std::move(option));
  command.options.push_back(flags.metrics.option());
  for (Option& option : flags.experiments.options()) command.options.push_back(std::move(option));
  for (Option& option : flags.reporting.options()) command.options.push_back(std::move(option));
  command.program = &flags.request.child.command;
  command.typed_options = &flags.typed_options;
  command.examples = {
      {"opscope run -- llama-cli -m model.gguf -p hello --single-turn", "Profile a program as it is"},
      {"opscope run -o fa.opscope -- llama-bench -m model.gguf -fa 0,1", "Each test becomes a context of its own"},
      {"opscope run --stacks --by function -- llama-bench -m model.gguf", "Which kernel runs below each op?"},
      {"opscope run -q --metrics 9464 -- llama-server -m model.gguf", "Leave it on, for Prometheus"},
      {"opscope run --prefix 'ssh box' -- llama-bench -m model.gguf", "Record on a machine that has no opscope"},
      {"opscope run --numerics -- llama-cli -m model.gguf -p hello --single-turn",
       "Where does the first NaN come from?"},
  };
  command.run = []() -> int {
    std::vector<std::string> read_by_opscope = flags.experiments.variable_prefixes();
    read_by_opscope.emplace_back(capture::kProfileVariable);
    flags.remote.check(flags.typed_options, local_only_options(flags));
    if (!flags.preset.apply(flags.request.child.command, read_by_opscope, !flags.remote.is_given())) return kSuccess;
    if (flags.request.child.command.empty())
      throw base::usage_error("name a program to run, as in `opscope run -- llama-cli -m model.gguf`");
    flags.reporting.check();
    flags.recording.apply(flags.request);
    flags.request.variables = flags.preset.variables_in_effect();
    flags.request.more_settings = flags.preset.more_settings();
    flags.experiments.apply(flags.request);
    const base::OutputKind kind =
        flags.experiments.measures_values() ? base::output::kCaptureWithValues : base::output::kCapture;
    flags.request.output = side_output("-o", flags.output, kind).value_or(os::Destination{"", kind});
    flags.profile_destination = profile_destination(flags);
    flags.request.roofs = as_lines(cached_roofs());
    launch::check_is_supported(flags.request);
    flags.experiments.tell_what_is_revealed();
    const launch::Recorded recorded = flags.remote.is_given() ? record_remotely(flags) : record_with_metrics(flags);
    flags.experiments.clean_up();
    present(flags, recorded);
    suggest_moving_profile_switches(flags, recorded);
    launch::exit_like(recorded.end);
  };
  return command;
}

}  // namespace opscope::cli
