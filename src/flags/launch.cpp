#include "flags/launch.h"

#include <algorithm>

namespace opscope::flags {
namespace {

struct Use {
  size_t first = 0;
  size_t words = 1;
  std::string value;
};

std::vector<Use> uses_of(const Words& command, const std::string& spelling, const Registry& registry) {
  const std::string program = program_of(command, registry);
  const Flag* flag = registry.switch_of(program, spelling);
  const Words spellings = registry.spellings_of(program, spelling);
  std::vector<Use> uses;
  for (size_t i = program_index(command, registry) + 1; i < command.size(); ++i) {
    const size_t equals = command[i].find('=');
    if (std::ranges::count(spellings, command[i].substr(0, equals)) == 0) continue;
    if (equals != std::string::npos) {
      uses.push_back({i, 1, command[i].substr(equals + 1)});
    } else if (i + 1 < command.size() && !is_switch(command[i + 1]) && !(flag && flag->is_bare_switch())) {
      uses.push_back({i, 2, command[i + 1]});
    } else {
      uses.push_back({i, 1, ""});
    }
  }
  return uses;
}

}  // namespace

Launch Launch::of(Words command) {
  Launch launch;
  size_t at = 0;
  for (bool after_env = false; at < command.size(); ++at) {
    const std::string& word = command[at];
    const size_t equals = word.find('=');
    if (is_among(word, {"env", "/usr/bin/env"})) {
      after_env = true;
    } else if (after_env && word == "-u" && at + 1 < command.size() && is_variable_name(command[at + 1])) {
      launch.set_variable(command[++at], std::nullopt);
    } else if (equals != std::string::npos && is_variable_name(word.substr(0, equals))) {
      launch.set_variable(word.substr(0, equals), word.substr(equals + 1));
    } else {
      break;
    }
  }
  // `env` is then the program itself, or has options of its own.
  if (at == command.size() || command[at].starts_with('-')) return {std::move(command), {}, {}};
  launch.command.assign(command.begin() + static_cast<ptrdiff_t>(at), command.end());
  return launch;
}

void Launch::set_variable(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    variables[name] = *value;
    unset.erase(name);
  } else {
    variables.erase(name);
    unset.insert(name);
  }
}

void Launch::unset_old_names(const Registry& registry, const Variables& inherited) {
  for (const Flag& flag : registry.flags()) {
    // What is asked for here wins over what is inherited, under whichever name.
    const bool sets_old_name =
        std::ranges::any_of(flag.old_names, [&](const std::string& old) { return variables.contains(old); });
    if (sets_old_name && !variables.contains(flag.name) && inherited.contains(flag.name)) unset.insert(flag.name);
    const bool is_set = variables.contains(flag.name) || (inherited.contains(flag.name) && !unset.contains(flag.name));
    for (const std::string& old : flag.old_names) {
      if (is_set || (unset.contains(flag.name) && !variables.contains(old))) set_variable(old, std::nullopt);
    }
  }
}

Variables Launch::applied_to(Variables inherited) const {
  for (const std::string& name : unset) inherited.erase(name);
  for (const auto& [name, value] : variables) inherited[name] = value;
  return inherited;
}

size_t program_index(const Words& command, const Registry& registry) {
  const auto is_known = [&](const std::string& word) {
    return std::ranges::any_of(registry.flags(), [&](const Flag& flag) {
      return !registry.sources()[flag.source].programs.empty() && registry.applies_to(flag, word);
    });
  };
  for (size_t i = 0; i < command.size(); ++i) {
    // A file such as llama-3.gguf is not a program.
    const std::string name = command[i].substr(command[i].find_last_of("/\\") + 1);
    if ((i == 0 || name.find('.') == std::string::npos || name.ends_with(".exe")) && is_known(command[i])) return i;
    if (i == 0 && !is_among(name, {"opscope", "taskset", "numactl", "nice", "chrt", "timeout", "time", "env", "sudo",
                                   "nohup", "stdbuf", "ionice"}))
      break;
  }
  return 0;
}

std::string program_of(const Words& command, const Registry& registry) {
  return command.empty() ? "" : command[program_index(command, registry)];
}

Words head_of(const Words& command, const Registry& registry) {
  const size_t program = program_index(command, registry);
  const bool is_unified = program + 1 < command.size() && !is_switch(command[program + 1]) &&
                          base::program_name_of(command[program]) == "llama";
  return {command.begin(),
          command.begin() + static_cast<ptrdiff_t>(std::min(program + (is_unified ? 2 : 1), command.size()))};
}

std::string tool_of(const Words& command, const Registry& registry) {
  std::string name(base::program_name_of(program_of(command, registry)));
  const Words head = head_of(command, registry);
  if (head.size() <= program_index(command, registry) + 1) return name;
  const std::string& subcommand = head.back();
  return "llama-" + (subcommand == "serve"      ? "server"
                     : subcommand == "client"   ? "cli"
                     : subcommand == "complete" ? "completion"
                                                : subcommand);
}

std::optional<std::string> switch_value(const Words& command, const std::string& spelling, const Registry& registry) {
  const std::vector<Use> uses = uses_of(command, spelling, registry);
  return uses.empty() ? std::nullopt : std::optional(uses.back().value);
}

void replace_switch(Words& command, const std::string& spelling, const Words& words, const Registry& registry) {
  const std::vector<Use> uses = uses_of(command, spelling, registry);
  auto place = command.end();
  for (auto use = uses.rbegin(); use != uses.rend(); ++use) {
    const auto first = command.begin() + static_cast<ptrdiff_t>(use->first);
    place = command.erase(first, first + static_cast<ptrdiff_t>(use->words));
  }
  command.insert(place, words.begin(), words.end());
}

}  // namespace opscope::flags
