// The commands for flags, presets and gates, and the options that they share.
#pragma once

#include "cli/options/command.h"
#include "flags/check.h"

namespace opscope::cli {

Command flags_command();
Command compare_command();
Command gate_command();
Command tune_command();

Option registry_option(std::vector<std::string>& paths);

struct LimitFlags {
  std::vector<std::string> maxima;
  std::vector<std::string> minima;

  void add_to(flags::GateSpec& gate) const;
};

void warn_of(const flags::Problems& problems, const flags::Words& read_by_opscope = {});

// The preset's launch of `command`, without the old names that would override its flags. Warns of what is wrong with
// it. Variables that start with one of `read_by_opscope` work though the program does not know them.
flags::Launch prepare_launch(const flags::Preset& preset, const std::vector<std::string>& command, bool is_local,
                             const flags::Registry& registry, const flags::Words& read_by_opscope = {});

// Throws if this launch, which comes from the preset, needs a private value that is missing.
void require_private_values(const flags::Preset& preset, const flags::Launch& launch);

// What `run` does about flags.
class RunPreset {
 public:
  std::vector<Option> options();
  // Changes the command and, for a run on this machine, this process's variables. Returns false if the command was only
  // to be printed.
  bool apply(std::vector<std::string>& command, const flags::Words& read_by_opscope, bool is_local);
  // The variables that the preset sets and removes.
  const flags::Launch& launch() const { return launch_; }
  // As they may be stored, each `NAME=value`.
  std::vector<std::string> variables_in_effect() const { return in_effect_; }
  // What the user's own registries know to be settings.
  const std::string& more_settings() const { return more_settings_; }

 private:
  std::string preset_;
  std::vector<std::string> registries_;
  std::string shell_;
  bool only_print_ = false;
  flags::Launch launch_;
  std::vector<std::string> in_effect_;
  std::string more_settings_;
};

}  // namespace opscope::cli
