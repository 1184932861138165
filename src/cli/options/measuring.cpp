#include "cli/options/measuring.h"

#include <filesystem>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/remote_flags.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "flags/shell_syntax.h"

namespace opscope::cli {
namespace {

void add_load(std::span<const std::string> values, flags::Load& load) {
  if (!values[0].empty() && !values[1].empty()) throw base::usage_error("give either --clients or --rate, not both");
  for (size_t i = 0; i < values.size(); ++i) {
    try {
      if (!values[i].empty()) load.set(flags::kLoadKeys[i], values[i]);
    } catch (const base::Error& error) {
      std::string option = "--" + std::string(flags::kLoadKeys[i]);
      std::ranges::replace(option, '_', '-');
      throw base::usage_error(option + " " + error.what());
    }
  }
}

}  // namespace

std::vector<Option> MeasuringFlags::options() {
  const auto load_value = [&](std::string_view key) {
    return &load_values.at(static_cast<size_t>(std::ranges::find(flags::kLoadKeys, key) - flags::kLoadKeys.begin()));
  };
  return {
      {"--max", "NAME=AMOUNT", "A limit such as wall=40s, first_token=2s, peak_memory=6GiB or mae=1", &limits.maxima},
      {"--min", "NAME=AMOUNT", "A limit such as decode=30 or throughput=200, in tokens a second, or psnr=35",
       &limits.minima},
      {"--check", "FILE", "The image, tensor or text that the program writes", &output},
      {"--reference", "FILE", "What that file should hold", &reference},
      {"--allow-fallback", "", "Accept a run that fell back to another backend", &allow_fallback},
      {"--allow-non-finite", "", "Accept NaN and infinite values", &allow_non_finite},
      {"--bench", "ARGUMENTS", "Measure llama-cli or llama-server with these of llama-bench's, as in '-p 0 -n 64'",
       &bench},
      {"--clients", "N", "Start the server, and drive it with this many clients at once", load_value("clients")},
      {"--rate", "R", "Or with this many requests a second, however fast it answers", load_value("rate")},
      {"--requests", "FILE", "Send these requests, one on each line, in place of synthetic ones",
       load_value("requests")},
      {"--prompt-tokens", "N", "The length of a synthetic prompt; 256 by default, or what fits a slot",
       load_value("prompt_tokens")},
      {"--output-tokens", "N", "The length of an answer; 128 by default, or what fits a slot",
       load_value("output_tokens")},
      {"--request-count", "N", "How many requests a run sends; by default 4 for each client, or the file's",
       load_value("request_count")},
      {"--served-model", "NAME", "The model to ask for, if the server has several", load_value("served_model")},
      prefix_option(&prefix),
      directory_option(&settings.directory),
      output_option("--fetch", "FILE", "Bring this file back from that machine after each run", &settings.fetches),
      output_option("--keep", "FOLDER", "Keep each run's log, output and capture here", &settings.keep),
      {"--cooldown", "TIME", "Wait this long between runs", &cooldown},
      {"--timeout", "TIME", "Stop a run that takes longer", &timeout},
      registry_option(registries),
      format_option(format),
  };
}

flags::Preset MeasuringFlags::load(const std::string& name, const flags::Registry& registry) const {
  flags::Preset preset = name.empty() ? flags::Preset() : flags::load_preset(name, registry);
  flags::GateSpec& gate = preset.gate;
  limits.add_to(gate);
  if (!output.empty()) gate.output = output;
  if (!reference.empty()) gate.reference = reference;
  if (!bench.empty()) gate.bench = flags::split_words(bench);
  add_load(load_values, gate.load);
  // A load on the command line takes the place of a preset's llama-bench, and the reverse.
  if (!bench.empty() && std::ranges::all_of(load_values, &std::string::empty)) gate.load = {};
  if (bench.empty() && gate.load.is_given()) gate.bench.clear();
  gate.allow_fallback |= allow_fallback;
  gate.allow_non_finite |= allow_non_finite;
  std::error_code missing;
  if (prefix.empty() && std::filesystem::equivalent(gate.output, gate.reference, missing))
    throw base::usage_error("the program would overwrite the reference " + gate.reference +
                            "; copy it to another name");
  for (const std::string& path : settings.keep.empty() ? settings.fetches : flags::Words()) {
    if (std::filesystem::equivalent(std::filesystem::path(path).filename(), gate.reference, missing))
      throw base::usage_error("--fetch would overwrite the reference " + gate.reference + "; add --keep FOLDER");
  }
  add_inputs_of(preset);
  return preset;
}

tune::RunSettings MeasuringFlags::parse_settings() const {
  tune::RunSettings parsed = settings;
  parsed.prefix = flags::split_words(prefix);
  if (parsed.prefix.empty() && !(parsed.directory.empty() && parsed.fetches.empty()))
    throw base::usage_error("--directory and --fetch go with --prefix");
  if (parsed.record && !parsed.prefix.empty())
    throw base::usage_error(
        "--record works only here; on a device, put `opscope run` in the command and --fetch its capture");
  if (!cooldown.empty()) parsed.cooldown_ns = parse_time_ns("--cooldown", cooldown);
  if (!timeout.empty()) parsed.timeout_ns = parse_time_ns("--timeout", timeout);
  if (parsed.timeout_ns == 0) throw base::usage_error("--timeout must be more than 0");
  return parsed;
}

flags::Launch MeasuringFlags::launch_of(const flags::Preset& preset, const flags::Registry& registry) const {
  flags::Launch launch = prepare_launch(preset, command, prefix.empty(), registry);
  if (launch.command[0] == flags::kMissingValue) require_private_values(preset, launch);
  if (prefix.empty() && !launch.variables.contains("PATH")) launch::check_program(launch.command[0]);
  return launch;
}

}  // namespace opscope::cli
