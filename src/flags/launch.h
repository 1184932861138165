// A command with the variables that it is to get and not to get.
#pragma once

#include "flags/registry.h"

namespace opscope::flags {

using Variables = std::map<std::string, std::string>;

struct Launch {
  Words command;
  Variables variables;
  std::set<std::string> unset;

  // Moves a leading `env -u A B=1` or `B=1` out of the command.
  static Launch of(Words command);

  // Nothing unsets it.
  void set_variable(const std::string& name, const std::optional<std::string>& value);
  // The old names of each variable that it sets or unsets, or that `inherited` holds, would otherwise still count.
  void unset_old_names(const Registry& registry, const Variables& inherited);
  Variables applied_to(Variables inherited) const;
};

// The program's path, past launchers such as `taskset` or `opscope run`: the first word that a registry has switches
// for, or else the first word. Only what follows it are its switches.
size_t program_index(const Words& command, const Registry& registry);
std::string program_of(const Words& command, const Registry& registry);

// The same program's name without its folder, where `llama serve` is `llama-server`, `llama bench` is `llama-bench`,
// and so on.
std::string tool_of(const Words& command, const Registry& registry);
// The command up to its program, and the subcommand of `llama`.
Words head_of(const Words& command, const Registry& registry);

// The value that follows the switch's last use, which is empty if none does; nothing if it is not used.
std::optional<std::string> switch_value(const Words& command, const std::string& spelling, const Registry& registry);

// Replaces every use of the switch with `words`, or appends them.
void replace_switch(Words& command, const std::string& spelling, const Words& words, const Registry& registry);

}  // namespace opscope::flags
