// llama-cli and llama-server wait for input, so their settings are measured with the llama-bench beside them.
#pragma once

#include "tune/run/target.h"

namespace opscope::tune {

// Takes what `flags::tool_of` gives.
bool waits_for_input(const std::string& tool);

class LlamaBench {
 public:
  // Asks the programs for their help. Throws if there is no llama-bench, or if it could not do as a variable or --fit
  // asks.
  LlamaBench(const flags::Launch& launch, Target& target, const flags::Registry& registry);

  // `arguments` say what to measure, as `-p 0 -n 64` does.
  flags::Launch translate(const flags::Launch& launch, const flags::Words& arguments, bool for_prompts) const;
  // Whether a change to this flag reaches llama-bench.
  bool can_measure(const std::string& flag) const;

  // Names the switches and variables of the command that are lost in translation; empty if there are none.
  std::string warning_for(const flags::Launch& launch) const;

  // A few greedy tokens with the same settings, in a program that allocates the whole context and then ends.
  flags::Launch at_full_context(const flags::Launch& launch) const;

 private:
  std::optional<std::string> value_of(const flags::Launch& launch, const std::string& spelling) const;
  bool is_turned_off(const flags::Launch& launch, const std::string& negation, const std::string& variable) const;
  void add_fitting(const flags::Launch& launch, flags::Words& command) const;
  std::vector<const flags::Flag*> lost_variables(const flags::Launch& launch) const;
  flags::Launch sibling(const flags::Launch& launch, const std::string& name) const;

  const flags::Registry& registry_;
  flags::Variables inherited_;
  std::string bench_help_;
  bool attention_is_automatic_ = false;
  bool has_completion_program_ = false;
};

}  // namespace opscope::tune
