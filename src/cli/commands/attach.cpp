#include "launch/attach.h"

#include "cli/options/destinations.h"
#include "cli/options/metrics_flag.h"
#include "cli/options/recording_flags.h"
#include "cli/options/reporting.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

bool has_any_process_ended(const std::string& capture) {
  const analyze::Profile outline = library::open(capture).sum_up({.ops = false});
  return std::ranges::any_of(outline.catalog.run.processes, &model::Process::ended);
}

}  // namespace

Command attach_command() {
  static launch::AttachRequest request;
  static Reporting reporting;
  static MetricsFlag metrics_flag;
  static std::string pid;
  static std::string duration;
  static std::string output;
  static std::string cpu_mode;
  static std::string max_size;
  static bool quiet = false;
  Command command{"attach", "Record a running process, then leave it as it was", "PID [SECONDS] [OPTIONS]", {}, {}, {}};
  command.options = {
      {"PID", "", "The process", &pid, {}, true},
      {"SECONDS", "", "How long to record, such as 10 or 500ms; by default until Ctrl-C", &duration},
      output_option("-o,--output,--trace", "FILE",
                    "Write the capture here; by default it gets a new name, PROGRAM.opscope", &output),
      cpu_mode_option(&cpu_mode),
      {"--step", "", "On a GPU without CUDA, run some graphs a node at a time to time their ops", &request.steps},
      max_size_option(&max_size),
      {"-q,--quiet", "", "Only record; print no report", &quiet},
      metrics_flag.option(),
  };
  for (Option& option : reporting.options()) command.options.push_back(std::move(option));
  command.examples = {{"opscope attach $(pidof llama-server) 10", "Ten seconds of a server that cannot be restarted"}};
  command.run = [] {
    request.pid = static_cast<pid_t>(parse_count("PID", pid, INT32_MAX));
    for (const std::string& file : launch::files_in_use_by(request.pid)) outputs().add_input(file);
    reporting.check();
    request.output =
        side_output("-o", output, base::output::kCapture).value_or(os::Destination{"", base::output::kCapture});
    if (!duration.empty()) request.duration_ns = parse_time_ns("SECONDS", duration);
    request.times_every_cpu_graph = cpu_mode == "every";
    request.size_limit = parse_size_limit(max_size);
    request.roofs = as_lines(cached_roofs());
    std::unique_ptr<metrics::Endpoint> endpoint = metrics_flag.listen();
    request.on_started = [following = endpoint.get()](const std::string& capture) {
      if (following) following->follow(capture);
      if (!quiet && duration.empty()) tell("recording; Ctrl-C stops that, and the process runs on");
    };
    const auto [path, process_is_gone, warning] = launch::attach(request);
    endpoint.reset();
    if (!warning.empty()) tell(warning);
    if (quiet && !process_is_gone) return kSuccess;
    const bool has_died = process_is_gone && !has_any_process_ended(path);
    if (has_died)
      tell("process " + pid + " died while it was being recorded; " + shell_word(path) +
           " holds what it did until then");
    const int status = has_died ? kThresholdFailed : kSuccess;
    if (quiet) return status;
    reporting.report(path, stdout);
    if (reporting.is_for_people()) print(stdout, "\nFor more: opscope report " + shell_word(path) + " --all\n");
    return status;
  };
  return command;
}

}  // namespace opscope::cli
