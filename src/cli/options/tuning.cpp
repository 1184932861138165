#include "cli/options/tuning.h"

#include <fmt/format.h>

#include <cstdlib>

#include "base/error.h"
#include "cli/options/destinations.h"
#include "cli/output/terminal.h"
#include "flags/disclosure.h"
#include "flags/settings_table.h"
#include "flags/shell_quoting.h"
#include "os/process.h"

namespace opscope::cli {

Option registry_option(std::vector<std::string>& paths) {
  return {"--registry", "FILE", "Add this registry of flags to the shipped ones", &paths};
}

void LimitFlags::add_to(flags::GateSpec& gate) const {
  for (const bool is_maximum : {true, false}) {
    for (const std::string& limit : is_maximum ? maxima : minima) {
      const size_t equals = limit.rfind('=');
      if (equals == std::string::npos) {
        throw base::usage_error(fmt::format("{} takes NAME=AMOUNT, such as {}, not '{}'",
                                            is_maximum ? "--max" : "--min", is_maximum ? "mae=0.5" : "psnr=35", limit));
      }
      gate.set(flags::Limit::parse(limit.substr(0, equals), limit.substr(equals + 1), is_maximum));
    }
  }
}

void warn_of(const flags::Problems& problems, const flags::Words& read_by_opscope) {
  for (const flags::Problem& problem : problems) {
    const auto is_its = [&](const std::string& prefix) { return problem.flag.starts_with(prefix); };
    if (problem.id != "not-in-program" || std::ranges::none_of(read_by_opscope, is_its))
      tell("warning: " + problem.line());
  }
}

void require_private_values(const flags::Preset& preset, const flags::Launch& launch) {
  const auto is_missing = [](const std::string& word) { return word == flags::kMissingValue; };
  if (!preset.why_incomplete.empty() &&
      (std::ranges::any_of(launch.command, is_missing) || is_missing(preset.gate.output) ||
       std::ranges::any_of(launch.variables, is_missing, &flags::Variables::value_type::second)))
    throw base::usage_error(preset.why_incomplete);
}

flags::Launch prepare_launch(const flags::Preset& preset, const std::vector<std::string>& command, bool is_local,
                             const flags::Registry& registry, const flags::Words& read_by_opscope) {
  flags::Words overridden;
  flags::Launch launch = preset.launch_with(command, registry, &overridden);
  if (launch.command.empty()) {
    throw base::usage_error(preset.name.empty()
                                ? "name a program after `--`"
                                : fmt::format("the preset {} holds no command; give one after `--`", preset.name));
  }
  add_inputs_of(preset);
  if (!preset.built_with.empty())
    tell(fmt::format("the preset {} needs a program that was built with {}", preset.name,
                     flags::shell_words(preset.built_with)));
  for (const std::string& words : overridden) tell(fmt::format("the command overrides the preset's {}", words));
  const flags::Variables inherited = is_local ? os::environment() : flags::Variables();
  launch.unset_old_names(registry, inherited);
  for (const std::string& name : launch.unset) {
    if (inherited.contains(name)) tell(fmt::format("{} is removed from the program's environment", name));
  }
  flags::Problems problems = flags::check_launch(launch, preset.places, is_local, registry);
  // What stands in for a missing private value is valid for no flag.
  if (!preset.why_incomplete.empty())
    std::erase_if(problems, [](const flags::Problem& problem) { return problem.id == "bad-value"; });
  warn_of(problems, read_by_opscope);
  return launch;
}

std::vector<Option> RunPreset::options() {
  return {{"--preset", "PRESET", "Apply this preset: a TOML file, or a name that `opscope flags list` shows", &preset_},
          {"--print", "", "Print the command, with the preset applied, as a shell line; run nothing", &only_print_},
          {"--shell",
           "SHELL",
           "With --print, write the line for this shell; by default sh, or on Windows powershell",
           &shell_,
           {"sh", "powershell", "cmd"}},
          registry_option(registries_)};
}

bool RunPreset::apply(std::vector<std::string>& command, const flags::Words& read_by_opscope, bool is_local) {
  if (command.empty() && preset_.empty()) return true;
  const flags::Registry registry = flags::Registry::load(registries_);
  flags::Launch launch = flags::Launch::of(command);
  if (preset_.empty()) {
    warn_of(flags::check_launch(launch, {}, is_local, registry), read_by_opscope);
  } else {
    // A printed line may be meant for any machine.
    const flags::Preset preset = flags::load_preset(preset_, registry);
    launch = prepare_launch(preset, command, is_local && !only_print_, registry, read_by_opscope);
    require_private_values(preset, launch);
    command = launch.command;
    launch_ = launch;
  }
  if (is_local) {
    for (const std::string& name : launch_.unset) os::unset_variable(name);
    for (const auto& [name, value] : launch_.variables) os::set_variable(name, value);
  }
  more_settings_ = flags::added_settings_table(registry);
  const flags::Disclosure disclosure(registry);
  for (const auto& [name, value] : launch.applied_to(is_local ? os::environment() : flags::Variables())) {
    if (registry.variable(name) || registry.renamed_from(name))
      in_effect_.push_back(fmt::format("{}={}", name, disclosure.value("", name, value)));
  }
  if (!only_print_ && !shell_.empty()) throw base::usage_error("--shell goes with --print");
  if (only_print_)
    print(stdout,
          flags::shell_line(launch, shell_.empty() ? flags::usual_dialect() : flags::dialect_named(shell_)) + "\n");
  return !only_print_;
}

}  // namespace opscope::cli
