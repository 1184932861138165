// A named way to run a program, with the gate that it must pass.
#pragma once

#include "flags/gate_spec.h"
#include "flags/launch.h"

namespace opscope::flags {

constexpr std::string_view kMissingValue = "<private>";

// With all that it inherits.
struct Preset {
  std::string name;
  std::string description;
  Words built_with;  // options that the program must have been compiled with
  Launch launch;
  Words arguments;
  GateSpec gate;
  std::map<std::string, std::string> places;  // `file:line` of each variable and switch
  Words files;                                // from which it was read
  // Why some of its private values are `kMissingValue`; empty if none is. It can still be listed and checked.
  std::string why_incomplete;

  // `command`, if given, takes the place of the preset's own, and its switches and variables win over the preset's.
  // Those that it overrides are added to `overridden`.
  Launch launch_with(const Words& command, const Registry& registry, Words* overridden = nullptr) const;
};

// A file, NAME.toml here, in OPSCOPE_PRESETS or in ~/.config/opscope/presets, or a shipped name in any case.
// Throws an error that names the file and line.
Preset load_preset(const std::string& name, const Registry& registry);
bool names_a_preset(const std::string& name);
Words preset_names();

}  // namespace opscope::flags
