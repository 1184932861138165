#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "cli/options/destinations.h"
#include "cli/options/measuring.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "flags/gpu_request.h"
#include "tune/gate/verdict.h"
#include "tune/run/kept_folder.h"
#include "tune/run/llama_bench.h"
#include "write/junit.h"

namespace opscope::cli {
namespace {

constexpr int64_t kLeastTimeoutNs = 600 * tune::kSecondNs;
constexpr double kTimeoutInLimits = 10;

struct GateFlags {
  MeasuringFlags measuring;
  std::vector<std::string> subjects;
  std::vector<std::string> logs;
  std::string runs = "5";
  std::string warmups = "0";
  std::string json_path;
  std::string junit_path;
};

std::vector<tune::Measurement> read_logs(const std::vector<std::string>& paths, const flags::GateSpec& gate) {
  std::vector<tune::Measurement> runs;
  const privacy::Redactor redactor;
  for (const std::string& path : paths)
    runs.emplace_back(tune::measure_file(path, gate)).name = redactor.with_home_as_tilde(path);
  if (gate.output.empty()) return runs;
  // Of existing runs, only the last one's output is still there.
  const std::optional<tune::Output> reference =
      gate.reference.empty() ? std::nullopt : std::optional(tune::read_output(gate.reference));
  for (tune::Measurement& run : runs) run.check_output(gate.output, reference ? &*reference : nullptr, gate);
  return runs;
}

struct Repeats {
  uint32_t count;
  uint32_t warmups;
};

Repeats parse_repeats(const GateFlags& options) {
  const Repeats repeats{parse_count("--runs", options.runs, kMostRuns),
                        parse_count("--warmup", options.warmups, kMostRuns)};
  if (repeats.count == 0) throw base::usage_error("--runs must be at least 1");
  return repeats;
}

std::vector<tune::Measurement> run_repeatedly(flags::Launch launch, Repeats repeats, const tune::RunSettings& settings,
                                              const flags::Preset& preset, const flags::Registry& registry) {
  const flags::GateSpec& gate = preset.gate;
  const auto [count, warmups] = repeats;
  if (!settings.keep.empty()) tune::open_kept_folder(settings.keep);
  const flags::Disclosure disclosure(registry);
  tune::Runner runner(settings, gate, disclosure, registry, tell);
  const bool ends_by_itself = std::ranges::any_of(launch.command, [](const std::string& word) {
    return base::is_among(word, {"-st", "--single-turn", "-no-cnv", "--no-conversation"});
  });
  std::optional<flags::Launch> at_full_context;
  if (!gate.load.is_given() && tune::waits_for_input(flags::tool_of(launch.command, registry)) &&
      (!gate.bench.empty() || !ends_by_itself)) {
    const bool for_prompts = std::ranges::count(gate.limits, "decode", &flags::Limit::metric) == 0;
    const tune::LlamaBench bench(launch, runner.target(), registry);
    if (const std::string warning = bench.warning_for(launch); !warning.empty()) tell(warning);
    if (runner.limits_memory()) at_full_context = bench.at_full_context(launch);
    launch = bench.translate(launch, gate.bench.empty() ? flags::Words{"-r", "1"} : gate.bench, for_prompts);
    tell("measuring with " + flags::shell_words(disclosure.command(launch.command)));
  }
  // Only now, since llama-bench needs no server's key, and a repository's CI has none.
  require_private_values(preset, runner.load() ? runner.load()->on_private_port(launch) : launch);
  if (at_full_context) require_private_values(preset, *at_full_context);
  int64_t timeout_ns = kLeastTimeoutNs;
  bool records = false;
  for (const flags::Limit& limit : gate.limits) {
    if (limit.quantity() == flags::Quantity::kTime)
      timeout_ns = std::max(timeout_ns, static_cast<int64_t>(std::min(kTimeoutInLimits * limit.value, 9e18)));
    records |= runner.needs_recorder(limit.metric, launch.command);
  }

  std::vector<tune::Measurement> runs;
  for (uint64_t turn = 0; runs.size() < count; ++turn) {
    const std::string name =
        turn < warmups ? fmt::format("warm-up {}", turn + 1) : fmt::format("run {}", runs.size() + 1);
    ProgressLine progress(true);
    progress.show(fmt::format("{} of {}", name, turn < warmups ? warmups : count),
                  static_cast<double>(turn) / (1.0 * warmups + count));
    tune::Measurement run = runner.measure(launch, name, timeout_ns, records);
    if (at_full_context && turn == warmups) runner.add_memory_of(*at_full_context, timeout_ns, run);
    // No later run could make up for this one.
    const bool is_lost = !run.failures.empty() || std::ranges::any_of(gate.limits, [&](const flags::Limit& limit) {
      return !run.value_for(limit);
    });
    if (turn >= warmups || is_lost) runs.push_back(std::move(run));
    if (is_lost) break;
  }
  return runs;
}

int run_gate(const GateFlags& options) {
  const flags::Registry registry = flags::Registry::load(options.measuring.registries);
  std::vector<std::string> logs = options.subjects;
  std::string name;
  if (!logs.empty() && (flags::names_a_preset(logs[0]) || (logs[0] != "-" && !std::filesystem::exists(logs[0])))) {
    name = logs[0];
    logs.erase(logs.begin());
  }
  logs.insert(logs.end(), options.logs.begin(), options.logs.end());
  flags::Preset preset = options.measuring.load(name, registry);
  flags::GateSpec& gate = preset.gate;
  if (!logs.empty() && !options.measuring.command.empty())
    throw base::usage_error("give either logs to judge or a command to run, not both");
  if (logs.empty() && name.empty() && options.measuring.command.empty())
    throw base::usage_error("name a preset, or give limits and a command, as in `opscope gate --max wall=10s -- CMD`");
  if ((gate.limits_error() || !gate.reference.empty()) && (gate.output.empty() || gate.reference.empty()))
    throw base::usage_error(
        "a limit on the output's error needs both --check FILE and --reference FILE, or the gate's `output` and "
        "`reference`");
  if (!gate.reference.empty() && !gate.limits_error()) gate.set({"max", true, 0});
  for (const std::string& log : logs) {
    if (log != "-" && (!std::filesystem::exists(log) || std::filesystem::is_directory(log)))
      throw base::usage_error(log + " is not a log file; a command goes after `--`");
  }
  const Repeats repeats = parse_repeats(options);
  const tune::RunSettings settings = options.measuring.parse_settings();
  const flags::Launch launch =
      logs.empty() ? options.measuring.launch_of(preset, registry) : preset.launch_with({"program"}, registry);
  if (logs.empty()) tune::complete_load(gate, "", launch, !settings.prefix.empty(), registry);
  if (!logs.empty() && !std::ranges::all_of(options.measuring.load_values, &std::string::empty))
    throw base::usage_error("a load needs a server to start, and does not go with logs");
  gate.needs_gpu |= flags::gpu_request_of(launch) == flags::GpuRequest::kAsks;
  const auto json = side_output("--json", options.json_path, base::output::kVerdict);
  const auto junit = side_output("--junit", options.junit_path, base::output::kJUnit);
  // An interrupted gate must not leave an earlier verdict behind.
  for (const auto& output : {json, junit}) {
    if (output && !output->is_stream()) output->write("");
  }

  const std::vector<tune::Measurement> runs =
      logs.empty() ? run_repeatedly(launch, repeats, settings, preset, registry) : read_logs(logs, gate);
  const tune::Verdict verdict = tune::judge(runs, gate);
  table::Report report = tune::gate_report(preset.name, runs, verdict);
  if (gate.limits.empty())
    report.notes.push_back({"no-limits", "The gate has no limit on speed; add one with --max or --min."});
  if (json) json->write(render(report, "json", stdout));
  if (junit) junit->write(write::to_junit(*report.find_table("checks"), name.empty() ? "gate" : preset.name));
  print(stdout, render(report, options.measuring.format, stdout));
  return verdict.result == tune::Result::kPass   ? kSuccess
         : verdict.result == tune::Result::kFail ? kThresholdFailed
                                                 : kTooNoisy;
}

}  // namespace

Command gate_command() {
  static GateFlags gate;
  std::vector<Option> options = {
      {"PRESET", "", "A preset, then any logs or captures to judge in place of new runs", &gate.subjects},
      {"--log", "FILES", "Judge these logs or captures, one for each run", &gate.logs, {}, false, true},
      {"-n,--runs", "N", "How many fresh processes to run; 5 by default", &gate.runs},
      {"--warmup", "N", "Run this many more first, and leave their times out", &gate.warmups},
      {"--record", "", "Run under the recorder, which also sees ops that fall back to the CPU",
       &gate.measuring.settings.record},
      output_option("--json", "FILE", "Also write the verdict as JSON", &gate.json_path),
      output_option("--junit", "FILE", "Also write it as JUnit XML", &gate.junit_path),
  };
  for (Option& option : gate.measuring.options()) options.push_back(std::move(option));
  return {"gate",
          "Hold a preset to its limits: exit with 0 for pass, 1 for fail and 3 if it is too noisy to tell",
          "[PRESET] [LOG...] [OPTIONS] [-- PROGRAM [ARGUMENTS]]",
          options,
          {{"opscope gate tuned.toml --junit gate.xml", "In CI"},
           {"opscope gate step29 --prefix 'adb shell' --cooldown 2m -- ./sd-cli -p cat", "On a phone"},
           {"opscope gate --clients 8 --max first_token=2s --min throughput=200 -- llama-server -m model.gguf",
            "Drive a server"},
           {"opscope gate --max generate_image=220s run1.log run2.log", "Judge earlier runs"}},
          [] { return run_gate(gate); },
          &gate.measuring.command};
}

}  // namespace opscope::cli
