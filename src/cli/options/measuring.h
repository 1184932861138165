// The options that `gate` and `tune` share: where and how programs run, and what their output must meet.
#pragma once

#include "cli/options/tuning.h"
#include "tune/run/runner.h"

namespace opscope::cli {

struct MeasuringFlags {
  std::vector<std::string> command;
  std::vector<std::string> registries;
  std::string format = "text";
  LimitFlags limits;
  std::string output;
  std::string reference;
  std::string bench;
  bool allow_fallback = false;
  bool allow_non_finite = false;
  std::array<std::string, flags::kLoadKeys.size()> load_values;  // in the order of kLoadKeys
  std::string prefix;
  std::string cooldown;
  std::string timeout;
  tune::RunSettings settings;

  std::vector<Option> options();
  // The preset of this name, or an empty one, with these options on top.
  flags::Preset load(const std::string& name, const flags::Registry& registry) const;
  tune::RunSettings parse_settings() const;
  flags::Launch launch_of(const flags::Preset& preset, const flags::Registry& registry) const;
};

}  // namespace opscope::cli
