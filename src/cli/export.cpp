#include <unistd.h>

#include <filesystem>

#include "cli/exporting.h"
#include "cli/reporting.h"
#include "cli/terminal.h"
#include "cli/values.h"

namespace opscope::cli {
namespace {

struct ExportFlags {
  std::string path;
  std::string format;
  std::string output;
  std::string ggml;
  FilterFlags filter;
};

// Beside the user, and never in place of a file that they did not name.
std::string default_export_path(const ExportFlags& flags) {
  if (flags.path == "-") return "-";
  const std::string path =
      std::filesystem::path(flags.path).stem().string().append(export_format_named(flags.format).suffix);
  if (std::filesystem::exists(path)) throw std::runtime_error(path + " exists; name it with -o to replace it");
  return path;
}

int export_file(const ExportFlags& flags) {
  const analyze::Filter filter = flags.filter.parse();
  const auto version = model::ggml::parse_version(flags.ggml);
  if (!flags.ggml.empty() && !version)
    throw std::runtime_error("--ggml takes a version such as 0.9.11, not '" + flags.ggml + "'");
  const std::string output = flags.output.empty() ? default_export_path(flags) : flags.output;
  check_export_path(output, flags.path);
  if (output == "-" && export_format_named(flags.format).is_binary && isatty(STDOUT_FILENO))
    throw std::runtime_error(flags.format + " is not text; name a file with -o");

  const analyze::DiffInput input = read_with_timeline(flags.path);
  check_contexts(filter, input.timeline, flags.path);
  export_to({input.trace, input.timeline, filter}, flags.format, output, stdout, version);
  if (flags.output.empty() && output != "-") tell("saved as " + shell_word(output));
  return kSuccess;
}

}  // namespace

Command export_command() {
  static ExportFlags flags;
  std::vector<Option> options = {
      {"FILE", "", "A capture or any file that `report` reads, or - for standard input", &flags.path, {}, true},
      {"--to", "FORMAT", "What to write", &flags.format, {}, true},
      {"-o,--output", "FILE", "Write it here, or to standard output if -; by default it is named after FILE",
       &flags.output},
      {"--ggml", "VERSION", "Number an op list for this ggml, rather than for the recorded one", &flags.ggml},
  };
  for (const write::ExportFormat& format : write::kExportFormats) options[1].choices.emplace_back(format.name);
  for (Option& option : flags.filter.options()) {
    if (option.names == "--to") option.names = "--until";
    options.push_back(std::move(option));
  }
  return {"export",
          "Write a run for Perfetto, flame graphs, test-backend-ops, SQLite and other tools",
          "FILE --to FORMAT [-o OUT]",
          options,
          {{"opscope export llama-cli.opscope --to perfetto -o llama-cli.pftrace", "For ui.perfetto.dev"},
           {"opscope export llama-cli.opscope --to ops --phase decode -o ops.txt",
            "For test-backend-ops perf --test-file ops.txt"}},
          [] { return export_file(flags); }};
}

}  // namespace opscope::cli
