#include "cli/options/reporting.h"

namespace opscope::cli {

Command report_command() {
  static std::string path;
  static Reporting reporting;
  Command command{"report",
                  "Show where the time went in a capture, a log or another tool's profile",
                  "FILE [SERVERS] [OPTIONS]",
                  reporting.options(),
                  {},
                  {}};
  command.options.insert(
      command.options.begin(),
      {"FILE",
       "",
       "A capture; a log of llama.cpp, Ollama, KoboldCpp, whisper.cpp, stable-diffusion.cpp, llama-bench, Vulkan, "
       "Adreno or Hexagon; ggml's profiler output; cl_profiling.csv; a Chrome, PyTorch or ONNX "
       "Runtime trace; folded stacks; `perf script`; or - for standard input",
       &path,
       {},
       true});
  command.options.insert(command.options.begin() + 1, reporting.rpc_servers_argument());
  for (Option& option : reporting.profiler_options()) command.options.push_back(std::move(option));
  command.examples = {
      {"opscope report llama-cli.opscope --by layer --phase decode", "Which layer is slow when generating?"},
      {"opscope report llama-bench.opscope --context 2 --by shape", "One test of a llama-bench run"},
      {"opscope report llama-cli.opscope --name 'blk.*.ffn_*' --format csv",
       "The feed-forward products, for a spreadsheet"},
      {"adb logcat -d | opscope report -", "A log from a phone, as it is"},
  };
  command.run = [] {
    reporting.check();
    reporting.report(path, stdout);
    return kSuccess;
  };
  return command;
}

}  // namespace opscope::cli
