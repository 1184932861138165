
#include <filesystem>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/reading.h"
#include "cli/options/values.h"
#include "cli/output/exporting.h"
#include "cli/output/pages.h"
#include "cli/output/terminal.h"
#include "os/process.h"

namespace opscope::cli {
namespace {

struct ExportFlags {
  std::string path;
  std::string format;
  std::string output;
  std::string ggml;
  ReadingFlags reading;
};

// By default it is in the current folder. Another export there may have had other filters, so it is not replaced.
os::Destination destination_of(const ExportFlags& flags) {
  const write::ExportFormat& format = export_format_named(flags.format);
  if (!flags.output.empty() || flags.path == "-")
    return outputs().named(flags.output.empty() ? "-" : flags.output, format.kind);
  const std::string suffix(format.suffix);
  const auto is_unused = [&](const std::string& stem) { return !std::filesystem::exists(stem + suffix); };
  return outputs().by_default(os::first_free_stem(std::filesystem::path(flags.path).stem().string(), is_unused), suffix,
                              format.kind);
}

int export_file(const ExportFlags& flags) {
  const library::OpenOptions options = flags.reading.parse();
  const auto version = model::ggml::parse_version(flags.ggml);
  if (!flags.ggml.empty() && !version)
    throw base::usage_error("--ggml takes a version such as 0.9.11, not '" + flags.ggml + "'");
  const os::Destination output = destination_of(flags);
  if (output.path == "-" && export_format_named(flags.format).is_binary && os::is_terminal(stdout))
    throw base::usage_error(flags.format + " is not text; name a file with -o");

  library::FilteredRun run = library::open(flags.path, options);
  make_shareable(run);
  export_to(run, output, version);
  if (flags.output.empty() && output.path != "-") tell("saved as " + shell_word(output.path));
  return kSuccess;
}

}  // namespace

Command export_command() {
  static ExportFlags flags;
  std::vector<Option> options = {
      {"FILE", "", "A capture or any file that `report` reads, or - for standard input", &flags.path, {}, true},
      {"--to", "FORMAT", "What to write", &flags.format, {}, true},
      output_option("-o,--output", "FILE",
                    "Write it here, or to standard output if -; by default it is named after FILE", &flags.output),
      {"--ggml", "VERSION", "Number an op list for this ggml, rather than for the recorded one", &flags.ggml},
  };
  for (const write::ExportFormat& format : write::kExportFormats) options[1].choices.emplace_back(format.name);
  options.push_back(flags.reading.rpc_server_option());
  for (Option& option : flags.reading.options(ReadingFlags::ToMeans::kSomethingElse))
    options.push_back(std::move(option));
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
