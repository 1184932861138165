#include "cli/options/measuring.h"

#include <filesystem>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/options/reporting.h"
#include "cli/options/values.h"
#include "flags/shell_syntax.h"

namespace opscope::cli {

std::vector<Option> MeasuringFlags::options() {
  return {
      {"--max", "NAME=AMOUNT", "A limit such as wall=40s, sampling=30s, peak_memory=6GiB or mae=1", &limits.maxima},
      {"--min", "NAME=AMOUNT", "A limit such as decode=30, in tokens a second, or psnr=35", &limits.minima},
      {"--check", "FILE", "The image, tensor or text that the program writes", &output},
      {"--reference", "FILE", "What that file should hold", &reference},
      {"--allow-fallback", "", "Accept a run that fell back to another backend", &allow_fallback},
      {"--allow-non-finite", "", "Accept NaN and infinite values", &allow_non_finite},
      {"--bench", "ARGUMENTS", "Measure llama-cli or llama-server with these of llama-bench's, as in '-p 0 -n 64'",
       &bench},
      {"--prefix", "COMMAND", "Run on another device, through a command such as 'adb shell' or 'ssh host'", &prefix},
      {"--directory", "FOLDER", "The folder to run in on that device", &settings.directory},
      output_option("--fetch", "FILE", "Bring this file back from that device after each run", &settings.fetches),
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
