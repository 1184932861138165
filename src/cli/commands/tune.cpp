#include <fmt/format.h>

#include <filesystem>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/measuring.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "tune/tuner.h"

namespace opscope::cli {
namespace {

namespace fs = std::filesystem;

struct TuneFlags {
  MeasuringFlags measuring;
  std::vector<std::string> tries;
  std::string preset;
  std::string objective;
  std::string budget = "10m";
  std::string output;
  bool compare_text = false;
  bool restart = false;
  bool no_predict = false;
  bool no_diff = false;
  bool quiet = false;
};

// The files that belong to it are saved under the same stem.
os::Destination unused_preset() {
  const auto is_unused = [](const std::string& stem) {
    return std::ranges::none_of(fs::directory_iterator("."), [&](const fs::directory_entry& entry) {
      const std::string name = entry.path().filename().string();
      return name == stem + ".toml" || name.starts_with(stem + ".reference") || name.starts_with(stem + ".private");
    });
  };
  return outputs().by_default(os::first_free_stem("tuned", is_unused), ".toml", base::output::kPreset);
}

int run_tune(const TuneFlags& options) {
  const flags::Registry registry = flags::Registry::load(options.measuring.registries);
  const flags::Preset start = options.measuring.load(options.preset, registry);
  const double budget_seconds = static_cast<double>(parse_time_ns("--budget", options.budget)) / 1e9;
  if (budget_seconds == 0) throw base::usage_error("--budget must be more than 0");
  const flags::Launch launch = options.measuring.launch_of(start, registry);
  require_private_values(start, launch);
  const auto chosen = side_output("-o", options.output, base::output::kPreset);
  const auto show = [&](const std::string& line) {
    if (!options.quiet || line.starts_with("warning")) tell(line);
  };
  tune::Tuner tuner(
      {launch, start.gate, options.tries, options.objective, budget_seconds, options.measuring.parse_settings(),
       options.compare_text, options.restart, !options.no_predict, cached_roofs(), show},
      registry);
  const tune::SearchResult result = tuner.run();

  tune::SavedPreset saved;
  std::optional<table::Report> diff;
  std::string why_no_diff;
  if (result.outcome == tune::Outcome::kGain) {
    saved = tuner.save_preset(result, chosen ? *chosen : unused_preset(), outputs());
    try {
      if (!options.no_diff) diff = tuner.explain(result);
    } catch (const std::runtime_error& error) {
      why_no_diff = error.what();
    }
  }
  table::Report report = tune::tune_report(tuner, result, diff ? &*diff : nullptr, saved);
  if (!why_no_diff.empty()) report.notes.push_back({"no-diff", "There is no diff of the ops: " + why_no_diff + "."});
  print(stdout, render(report, options.measuring.format, stdout));
  if (!result.was_cut_short && result.outcome != tune::Outcome::kUndecided) tuner.forget_progress();
  return kSuccess;
}

}  // namespace

Command tune_command() {
  static TuneFlags tune;
  std::vector<Option> options = {
      {"--try", "FLAG=VALUES", "A flag and its values, as in -t=2,4,8 or NAME=1,unset; by default a list is proposed",
       &tune.tries},
      {"--objective", "NAME",
       "What to speed up: decode, prefill, wall or a phase; under a load, throughput, first_token or token",
       &tune.objective},
      {"--budget", "TIME", "How long to search; 10m by default", &tune.budget},
      {"--preset", "PRESET", "Start from this preset", &tune.preset},
      output_option("-o,--output", "FILE", "Write the winning preset here; by default it gets a new name, tuned.toml",
                    &tune.output),
      {"--compare-text", "", "Discard candidates that print other text than the baseline", &tune.compare_text},
      {"--restart", "", "Discard the progress of an interrupted search", &tune.restart},
      {"--no-predict", "", "Try every candidate, also those that are predicted not to fit or to be far slower",
       &tune.no_predict},
      {"--no-diff", "", "Skip the recorded runs that explain the gain op by op", &tune.no_diff},
      {"-q,--quiet", "", "Print no progress", &tune.quiet},
  };
  for (Option& option : tune.measuring.options()) options.push_back(std::move(option));
  return {"tune",
          "Search a program's flags for a gain that holds, and save it as a preset with a gate",
          "[OPTIONS] -- PROGRAM [ARGUMENTS]",
          options,
          {{"opscope tune -- llama-server -m model.gguf -c 8192", "Let it choose what to try"},
           {"opscope tune --clients 16 --max first_token=2s -- llama-server -m model.gguf",
            "The most throughput under a latency limit"},
           {"opscope tune --try --vae-tile-size=16,32 --try --vae-tile-overlap=0.25,0.5 --min psnr=35 -- sd-cli ...",
            "Keep the image close to the baseline's"}},
          [] { return run_tune(tune); },
          &tune.measuring.command};
}

}  // namespace opscope::cli
