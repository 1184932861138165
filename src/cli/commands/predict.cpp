#include <fmt/format.h>

#include "analyze/predict/candidates.h"
#include "analyze/predict/prediction_report.h"
#include "analyze/profile/usage.h"
#include "base/error.h"
#include "cli/options/builds.h"
#include "cli/options/change_flags.h"
#include "cli/options/quiet_run.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "flags/launch.h"
#include "os/files.h"
#include "rerun/pairs.h"
#include "rerun/worker.h"

namespace opscope::cli {
namespace {

using analyze::Change;
using analyze::Prediction;

// With reading the capture and the last op's overrun, a prediction then takes under ten seconds.
constexpr std::chrono::milliseconds kTimeForReruns{6000};

struct PredictFlags {
  std::string path;
  ChangeFlags change;
  std::string build;
  bool scales_only = false;
  bool verifies = false;
  std::string runs = "2";
  std::string format = "text";
  ReadingFlags reading;
  std::vector<std::string> command;
};

// Empty, with the reason in `why_not`, if the ops cannot be run here.
analyze::Rerun rerun_for(const PredictFlags& flags, const model::Process& process, std::string& why_not) {
  if (flags.scales_only) return {};
  rerun::Build build;
  try {
    rerun::check_workers_can_run();
    build = flags.build.empty() ? noted_build_of(process) : build_in(flags.build);
  } catch (const std::runtime_error& error) {
    if (!flags.build.empty()) throw;
    why_not = error.what();
    return {};
  }
  return [build](const model::Catalog& catalog, std::span<const analyze::OpPair> pairs) {
    ProgressLine line;
    line.show("Running the changed ops", 0);
    return rerun::time_pairs(catalog, pairs, build.libraries, kTimeForReruns);
  };
}

// Runs the user's command as it is and with each change's flags, in turns.
class Verification {
 public:
  Verification(const PredictFlags& flags, const analyze::Program& program, std::span<const Prediction> predictions)
      : flags_(flags), program_(program), predictions_(predictions) {
    for (const Prediction& it : predictions) {
      if (it.change->needs_only_flags(program) && std::ranges::count(changes_, it.change) == 0)
        changes_.push_back(it.change);
    }
  }

  bool is_possible() const { return changes_.size() > 1; }

  std::map<const Prediction*, double> speedups(uint32_t runs) {
    const size_t turns = runs * changes_.size();
    for (size_t turn = 0; turn < turns; ++turn) {
      // Every other round goes backwards, so that a steady drift falls on all alike.
      const size_t place = turn % changes_.size();
      ProgressLine line(true);
      line.show(fmt::format("Run {} of {}", turn + 1, turns), static_cast<double>(turn) / static_cast<double>(turns));
      measure(changes_[turn / changes_.size() % 2 == 0 ? place : changes_.size() - 1 - place], turn);
    }
    std::map<const Prediction*, double> speedups;
    for (const Prediction& it : predictions_) {
      const std::vector<double>& before = rates_[{nullptr, it.stage->phase}];
      const std::vector<double>& after = rates_[{it.change, it.stage->phase}];
      if (!before.empty() && !after.empty()) speedups[&it] = base::median(after) / base::median(before);
    }
    return speedups;
  }

 private:
  // Null stands for no change.
  void measure(const Change* change, size_t turn) {
    flags::Words command = flags_.command;
    const flags::Registry& registry = flags::Registry::shipped();
    const Change made = change ? *change : Change();
    for (const std::string& flag : made.flags_to_drop_for(program_)) flags::replace_switch(command, flag, {}, registry);
    for (const auto& [flag, value] : made.flags_for(program_))
      flags::replace_switch(command, flag, {flag, value}, registry);
    const std::string capture =
        record_quietly({command, {}, scratch_.path() + "/log"}, fmt::format("{}/{}.opscope", scratch_.path(), turn),
                       change ? "with " + change->title() + ", the command" : "the command");
    const analyze::Profile profile = library::sum_up(library::open(capture), {.ops = false});
    // Of several contexts, the last is the one that was asked for: llama-bench fills a context in an earlier one.
    std::map<analyze::Phase, double> of_phase;
    for (const analyze::Stage& stage : profile.stages) {
      if (const std::optional<double> rate = analyze::warm_rate_of(stage)) of_phase[stage.phase] = *rate;
    }
    if (of_phase.empty()) throw base::usage_error("the command computed no tokens; try it under `opscope run`");
    for (const auto& [phase, rate] : of_phase) rates_[{change, phase}].push_back(rate);
  }

  const PredictFlags& flags_;
  const analyze::Program& program_;
  std::span<const Prediction> predictions_;
  std::vector<const Change*> changes_ = {nullptr};
  os::TemporaryDirectory scratch_;
  std::map<std::pair<const Change*, analyze::Phase>, std::vector<double>> rates_;
};

int predict(const PredictFlags& flags) {
  if (flags.verifies == flags.command.empty())
    throw base::usage_error(
        "--verify goes with the command that was recorded, as in `opscope predict FILE --verify -- llama-bench -m "
        "m.gguf`; a command in a capture is never run");
  const uint32_t runs = parse_count("--runs", flags.runs, kMostRuns);
  if (runs == 0) throw base::usage_error("--runs must be at least 1");
  std::vector<Change> changes = {flags.change.parse()};
  const analyze::Profile profile = library::sum_up(library::open(flags.path, flags.reading.parse()), {});
  analyze::Predictor predictor(profile);
  if (predictor.situations().empty())
    throw base::usage_error(flags.path +
                            " has no prefill or decode of a language model with timed ops to predict from");
  const analyze::Situation& first = predictor.situations().front();

  analyze::PredictionReportOptions options;
  options.is_ranking = changes[0].title().empty();
  const model::Process& process = profile.catalog.run.processes[first.recorded.stage->process];
  const analyze::Rerun rerun =
      changes[0].hardware ? analyze::Rerun() : rerun_for(flags, process, options.why_not_measured);
  if (options.is_ranking) changes = analyze::candidates_for(predictor);
  std::vector<Prediction> predictions = predictor.predict(changes, rerun);
  if (options.is_ranking) {
    for (const Prediction& it : predictions) {
      if (!it.rate) options.unranked[it.obstacle].insert(it.change->title());
    }
    analyze::keep_best(predictions);
  }

  if (flags.verifies) {
    Verification verification(flags, first.program, predictions);
    if (verification.is_possible()) {
      options.measured_speedups = verification.speedups(runs);
    } else {
      tell("nothing was verified: --verify runs only changes that need nothing but flags of llama.cpp");
    }
  }
  table::Report report = analyze::prediction_report(profile, predictions, options);
  const auto was_disturbed = [&](const analyze::Situation& it) {
    return analyze::core_shortage_of(profile, *it.recorded.stage).has_value();
  };
  if (std::ranges::any_of(predictor.situations(), was_disturbed))
    report.notes.push_back({"disturbed",
                            "Other programs slowed the recorded run, so these rates and gains are unreliable. "
                            "Record it again on an idle machine."});
  print_report(report, flags.format);
  return kSuccess;
}

}  // namespace

Command predict_command() {
  static PredictFlags flags;
  Command command{"predict",
                  "Predict a run's rates and memory with other weights, context, flags or hardware",
                  "FILE [OPTIONS] [--verify -- COMMAND]",
                  {{"FILE", "", "A capture of a language model", &flags.path, {}, true}},
                  {{"opscope predict llama-bench.opscope", "The changes that would gain most"},
                   {"opscope predict llama-bench.opscope --weights Q4_K_M --depth 32768",
                    "Another quantisation at a long context, before you download it"},
                   {"opscope predict llama-bench.opscope --ctk q8_0 --ctv q8_0 --verify -- llama-bench -m m.gguf",
                    "Predicted beside measured"}},
                  [] { return predict(flags); }};
  std::ranges::move(flags.change.options(), std::back_inserter(command.options));
  command.options.insert(
      command.options.end(),
      {{"--build", "DIR", "The build of ggml to run the changed ops on; by default the capture's own", &flags.build},
       {"--scale", "", "Run no op, and scale all by the roofs", &flags.scales_only},
       {"--verify", "", "Run the command after -- with and without each change that needs only flags", &flags.verifies},
       {"--runs", "N", "How often --verify runs each, 2 by default", &flags.runs},
       format_option(flags.format)});
  for (Option& option : flags.reading.options()) {
    if (!base::is_among(option.names, {"--weight", "--name", "--backend"}))
      command.options.push_back(std::move(option));
  }
  command.options.push_back(flags.reading.roof_option());
  command.program = &flags.command;
  return command;
}

}  // namespace opscope::cli
