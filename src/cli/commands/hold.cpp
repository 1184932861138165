// The Python package's side of `opscope.record()`. It is `attach` for a process that starts the recorder itself.
//
// It prints the capture's path, ended by a null, and waits for a byte that says that the
// recording has begun. SIGINT then ends the recording, and the capture is whole when this process ends.
#include "cli/options/destinations.h"
#include "cli/options/recording_flags.h"
#include "cli/options/reporting.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "launch/attach.h"

namespace opscope::cli {

Command hold_command() {
  static std::string pid;
  static std::string output;
  static std::string max_size;
  static bool no_peak = false;
  Command command{"hold", "Keep a capture for a process that records itself", "PID [OPTIONS]", {}, {}, {}};
  command.is_hidden = true;
  command.options = {{"PID", "", "The process", &pid, {}, true},
                     output_option("-o,--output", "FILE", "Write the capture here", &output),
                     max_size_option(&max_size),
                     {"--no-peak", "", "Do not measure this machine's roofs", &no_peak}};
  command.run = [] {
    launch::AttachRequest request;
    request.starts_itself = true;
    request.pid = static_cast<pid_t>(parse_count("PID", pid, INT32_MAX));
    for (const std::string& file : launch::files_in_use_by(request.pid)) outputs().add_input(file);
    request.output =
        side_output("-o", output, base::output::kCapture).value_or(os::Destination{"", base::output::kCapture});
    request.size_limit = parse_size_limit(max_size);
    request.roofs = as_lines(cached_roofs());
    request.on_started = [](const std::string& capture) {
      print(stdout, capture + '\0');
      std::fflush(stdout);
      std::getchar();
    };
    const launch::Attached attached = launch::attach(request);
    if (!no_peak && !attached.process_is_gone)
      add_missing_roofs(library::open(attached.path).sum_up({.ops = false}), attached.path, this_machine());
    return kSuccess;
  };
  return command;
}

}  // namespace opscope::cli
