#include "launch/attach.h"

#include "cli/reporting.h"
#include "cli/roofs.h"
#include "cli/terminal.h"
#include "cli/values.h"

namespace opscope::cli {

Command attach_command() {
  static launch::AttachRequest request;
  static Reporting reporting;
  static std::string pid;
  static std::string duration;
  static bool quiet = false;
  Command command{"attach", "Record a running process, then leave it as it was", "PID [SECONDS] [OPTIONS]", {}, {}, {}};
  command.options = {
      {"PID", "", "The process", &pid, {}, true},
      {"SECONDS", "", "How long to record, such as 10 or 500ms; by default until Ctrl-C", &duration},
      {"-o,--output,--trace", "FILE", "Write the capture here; by default it gets a new name, PROGRAM.opscope",
       &request.output},
      {"--step", "", "Time a GPU's ops by running some graphs a node at a time", &request.steps},
      {"-q,--quiet", "", "Only record; print no report", &quiet},
  };
  for (Option& option : reporting.options()) command.options.push_back(std::move(option));
  command.examples = {{"opscope attach $(pidof llama-server) 10", "Ten seconds of a server that cannot be restarted"}};
  command.run = [] {
    reporting.check();
    request.pid = static_cast<pid_t>(parse_count("PID", pid));
    if (!duration.empty()) request.duration_ns = parse_time_ns("SECONDS", duration);
    request.roofs = as_lines(cached_roofs());
    if (!quiet && duration.empty())
      request.on_started = [] { tell("recording; Ctrl-C stops that, and the process runs on"); };
    const std::string path = launch::attach(request);
    if (quiet) return kSuccess;
    reporting.report(read_showing_progress(path), path, stdout);
    if (reporting.is_for_people()) print(stdout, "\nFor more: opscope report " + shell_word(path) + " --all\n");
    return kSuccess;
  };
  return command;
}

}  // namespace opscope::cli
