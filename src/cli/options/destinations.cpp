#include "cli/options/destinations.h"

#include <fmt/format.h>

#include "base/error.h"

namespace opscope::cli {

os::Outputs& outputs() {
  static os::Outputs instance;
  return instance;
}

void add_inputs_of(const flags::Launch& launch) {
  for (const std::string& word : launch.command) outputs().add_input(word);
  for (const auto& [name, value] : launch.variables) outputs().add_input(value);
}

void add_inputs_of(const flags::Preset& preset) {
  add_inputs_of(preset.launch);
  for (const flags::Words& words :
       {preset.files, preset.arguments, {preset.gate.output, preset.gate.reference, preset.gate.load.requests_file}}) {
    for (const std::string& word : words) outputs().add_input(word);
  }
}

std::optional<os::Destination> side_output(std::string_view option, const std::string& path,
                                           const base::OutputKind& kind) {
  if (path == "-")
    throw base::usage_error(fmt::format("{} takes a file here, since standard output is in use", option));
  return path.empty() ? std::nullopt : std::optional(outputs().named(path, kind));
}

}  // namespace opscope::cli
