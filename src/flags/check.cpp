#include "flags/check.h"

#include <fmt/format.h>

#include <algorithm>

#include "flags/binaries.h"
#include "flags/disclosure.h"
#include "os/process.h"

namespace opscope::flags {
namespace {

// Shorter names are too often a slip away from one that has nothing to do with them.
constexpr size_t kShortestTypo = 11;

class Checker {
 public:
  Checker(const Invocation& invocation, const Registry& registry)
      : invocation_(invocation), registry_(registry), program_(program_of(invocation.command, registry)) {}

  Problems run() {
    std::map<std::string, std::string> strangers;  // each with its likely spelling, if any
    Words readable;
    for (const auto& [name, value] : invocation_.variables) {
      const Flag* flag = registry_.variable(name) ? registry_.variable(name) : registry_.renamed_from(name);
      if (flag) {
        if (check_variable(*flag, name, value) && !registry_.sources()[flag->source].third_party)
          readable.push_back(name);
      } else if (!registry_.is_other_name(name)) {
        const std::string meant = likely_spelling(name);
        if (!meant.empty() || registry_.has_known_prefix(name)) strangers[name] = meant;
      }
    }
    check_against_binaries(readable, strangers);
    for (size_t i = program_index(invocation_.command, registry_) + 1; i < invocation_.command.size(); ++i) {
      const std::string& word = invocation_.command[i];
      if (is_switch(word)) check_switch(word.substr(0, word.find('=')));
    }
    return std::move(problems_);
  }

 private:
  void report(const char* id, const std::string& name, const std::string& text) {
    const auto place = invocation_.places.find(name);
    const Problem problem{id, name, text, place == invocation_.places.end() ? "" : place->second};
    if (std::ranges::count(problems_, problem) == 0) problems_.push_back(problem);
  }

  bool is_unknown(const std::string& value) const {
    return invocation_.is_script && value.find_first_of("$`%") != std::string::npos;
  }

  // The new name wins over the old ones.
  std::optional<std::string> value_of(const Flag& flag) const {
    if (flag.kind == Kind::kCommandLine) {
      const std::optional<std::string> given = switch_value(invocation_.command, flag.name, registry_);
      const Flag* twin = registry_.variable(flag.variable);
      return given || !twin ? given : value_of(*twin);
    }
    if (invocation_.variables.contains(flag.name)) return invocation_.variables.at(flag.name);
    for (const std::string& old : flag.old_names) {
      if (invocation_.variables.contains(old)) return invocation_.variables.at(old);
    }
    return std::nullopt;
  }

  // Whether `NAME` is on, or `NAME=value` holds; nothing if that cannot be told.
  std::optional<bool> holds(const std::string& condition) const {
    const size_t equals = condition.find('=');
    const Flag* flag = registry_.find(program_, condition.substr(0, equals));
    if (!flag)
      return is_switch(condition) || equals != std::string::npos
                 ? std::nullopt
                 : std::optional(invocation_.variables.contains(condition));
    std::optional<std::string> value = value_of(*flag);
    const auto hides_switches = [&](const std::string& word) { return word.starts_with('$') && is_unknown(word); };
    if (value ? is_unknown(*value) : is_switch(condition) && std::ranges::any_of(invocation_.command, hides_switches))
      return std::nullopt;
    if (equals == std::string::npos) return flag->is_on(value);
    if (value && flag->old_values.contains(*value)) value = flag->old_values.at(*value);
    return value.value_or(flag->default_value) == condition.substr(equals + 1);
  }

  // Returns whether the program should be reading it.
  bool check_variable(const Flag& flag, const std::string& name, const std::string& value) {
    if (flag.kind == Kind::kBuild) {
      report("build-time", name, name + " is chosen when the program is compiled, and does nothing as a variable");
      return false;
    }
    if (!flag.hard_coded.empty()) {
      report("hard-coded", name,
             fmt::format("{} does nothing: the program has it hard-coded {}", name, flag.hard_coded));
      return false;
    }
    const auto current = invocation_.variables.find(flag.name);
    if (name != flag.name && current != invocation_.variables.end() && current->second != value) {
      const bool overrides = flag.either_name_counts && flag.is_on(value) && !flag.is_on(current->second);
      report("old-and-new", name,
             fmt::format("{}={} conflicts with its new name, {}={}. The new name wins{}; unset the old one", name,
                         disclosure_.value(program_, name, value), flag.name,
                         disclosure_.value(program_, flag.name, current->second),
                         overrides ? " by the document, but the code turns it on if either name is on" : ""));
      return false;
    }
    if (name != flag.name)
      report("old-name", name, fmt::format("{} is an old name; the new one is {}", name, flag.name));
    check_value(flag, name, value);
    return name == flag.name || current == invocation_.variables.end();
  }

  void check_value(const Flag& flag, const std::string& name, const std::string& value) {
    if (is_unknown(value)) return;
    const std::string setting = name + (is_switch(name) ? " " : "=") + disclosure_.value(program_, name, value);
    const std::optional<bool> meant = flag.on ? meant_as_on(value) : std::nullopt;
    if (flag.old_values.contains(value)) {
      report("old-value", name,
             fmt::format("{} is an old value; the new one is {}", setting, flag.old_values.at(value)));
    } else if (meant == false && flag.is_on(value)) {
      report("still-on", name,
             fmt::format("{} still means on: it is on {}. {} to turn it off", setting, flag.when_on(),
                         flag.is_on(std::nullopt) ? "Set it to 0" : "Unset it"));
      return;
    } else if (meant == true && !flag.is_on(value)) {
      report("still-off", name, fmt::format("{} means off: it is on {}. Set it to 1", setting, flag.when_on()));
    } else if (value.empty() && invocation_.is_script && is_switch(name) && !flag.values.empty()) {
      // Only a script outlives the build that it was written for.
      report("missing-value", name,
             fmt::format("{} takes a value in current builds, and would swallow the next word; write {} {}", name, name,
                         flag.values[0]));
    } else if (!allows(flag, value)) {
      report("bad-value", name,
             fmt::format("{} is not valid: it takes {}{}", setting, flag.allowed_values(),
                         suggestion(value, flag.values)));
    }
    if (!flag.is_on(value) || value == flag.default_value) return;
    for (const std::string& needed : flag.needs) {
      if (holds(needed) == false) report("requires", name, fmt::format("{} has no effect without {}", name, needed));
    }
    for (const std::string& rival : flag.conflicts) {
      if (holds(rival) == true)
        report("conflict", name, fmt::format("{} conflicts with {}; use one of them", name, rival));
    }
  }

  bool allows(const Flag& flag, const std::string& value) const {
    if (flag.kind != Kind::kCommandLine) return flag.allows(value);
    // Several switches took no value in older builds.
    if (value.empty()) return flag.type != Type::kInteger && flag.type != Type::kNumber;
    const bool takes_lists = std::ranges::any_of(registry_.flags(), [&](const Flag& other) {
      return registry_.sources()[other.source].takes_lists && registry_.applies_to(other, program_);
    });
    return std::ranges::all_of(takes_lists ? split(value, ',') : Words{value}, [&](const std::string& item) {
      const bool is_range = takes_lists && item.find('-', 1) != std::string::npos &&
                            item.find_first_not_of("0123456789-+*") == std::string::npos;
      return is_range || flag.allows(item);
    });
  }

  void check_switch(const std::string& name) {
    if (const Flag* flag = registry_.switch_of(program_, name))
      return check_value(*flag, name, switch_value(invocation_.command, name, registry_).value_or(""));
    const Flag* renamed = registry_.renamed_from(name);
    if (renamed && registry_.applies_to(*renamed, program_))
      return report("old-name", name, fmt::format("{} is an old name; the new one is {}", name, renamed->name));
    if (name.starts_with("--") && registry_.switch_of(program_, name.substr(1)))
      return report("typo", name, fmt::format("{} is not a known switch; did you mean {}?", name, name.substr(1)));
    // llama.cpp reads `_` as `-`.
    if (name.size() < 7 || name.find('_') != std::string::npos) return;
    Words known;
    for (const Flag& flag : registry_.flags()) {
      if (flag.kind == Kind::kCommandLine && registry_.applies_to(flag, program_)) known.push_back(flag.name);
    }
    const std::string meant = closest(name, known, 1);
    if (!meant.empty()) report("typo", name, fmt::format("{} is not a known switch; did you mean {}?", name, meant));
  }

  std::string likely_spelling(const std::string& name) {
    for (const Flag& flag : registry_.flags()) {
      if (std::ranges::count(flag.mistaken_names, name) > 0) return flag.name;
    }
    const bool has_prefix = registry_.has_known_prefix(name);
    if (!has_prefix && name.size() < kShortestTypo) return "";
    if (variable_names_.empty()) variable_names_ = registry_.variable_names();
    const std::string meant = closest(name, variable_names_,
                                      has_prefix         ? std::min<size_t>(name.size() / 7, 4)
                                      : name.size() < 20 ? 1
                                                         : 2);
    const Flag* renamed = registry_.renamed_from(meant);
    return renamed ? renamed->name : meant;
  }

  void check_against_binaries(const Words& readable, const std::map<std::string, std::string>& strangers) {
    Words names = readable;
    for (const auto& [name, meant] : strangers) names.push_back(name);
    const auto mentioned = names.empty() || program_.empty() || !invocation_.is_local
                               ? std::nullopt
                               : names_in_binaries(program_, names, invocation_.search_paths);
    for (const std::string& name : names) {
      const auto stranger = strangers.find(name);
      if (mentioned ? mentioned->contains(name) : stranger == strangers.end()) continue;
      if (stranger != strangers.end() && !stranger->second.empty()) {
        report("typo", name, fmt::format("{} is not a known flag; did you mean {}?", name, stranger->second));
      } else if (mentioned) {
        report("not-in-program", name,
               fmt::format("{} does nothing here: the binaries of {} never mention it{}", name, program_,
                           older_name_in_program(name)));
      } else {
        report("unknown", name, name + " is not a known flag; if your build reads it, add it to a registry");
      }
    }
  }

  std::string older_name_in_program(const std::string& name) const {
    const Flag* flag = registry_.variable(name);
    if (!flag || flag->old_names.empty()) return "";
    const auto found = names_in_binaries(program_, flag->old_names, invocation_.search_paths);
    return found && !found->empty() ? ", only its old name " + *found->begin() : "";
  }

  const Invocation& invocation_;
  const Registry& registry_;
  const std::string program_;
  const Disclosure disclosure_{registry_};
  Words variable_names_;
  Problems problems_;
};

}  // namespace

Problems check(const Invocation& invocation, const Registry& registry) { return Checker(invocation, registry).run(); }

Words known_settings(const Invocation& invocation, const Registry& registry) {
  Words names;
  for (const auto& [name, value] : invocation.variables) {
    if (registry.variable(name) || registry.renamed_from(name)) names.push_back(name);
  }
  const std::string program = program_of(invocation.command, registry);
  for (const std::string& word : invocation.command) {
    if (is_switch(word) && registry.switch_of(program, word.substr(0, word.find('=')))) names.push_back(word);
  }
  return names;
}

Problems check_launch(const Launch& launch, const std::map<std::string, std::string>& places, bool is_local,
                      const Registry& registry) {
  const Variables variables = launch.applied_to(is_local ? os::environment() : Variables());
  return check({variables, launch.command, places, false, is_local, variables}, registry);
}

Problems check_preset(const Preset& preset, const Words& command, const Variables& environment,
                      const Registry& registry) {
  Launch launch = preset.launch_with(command, registry);
  if (launch.command.empty() && !preset.arguments.empty()) {
    // Its switches can be checked only as those of some program.
    for (const Flag& flag : registry.flags()) {
      const Words& programs = registry.sources()[flag.source].programs;
      if (programs.empty() || std::ranges::count(preset.arguments, flag.name) == 0) continue;
      launch.command = {programs[0], "$more"};
      launch.command.insert(launch.command.end(), preset.arguments.begin(), preset.arguments.end());
    }
  }
  const bool has_program = !command.empty() || !preset.launch.command.empty();
  Problems problems = check(
      {launch.variables, launch.command, preset.places, !has_program, has_program, launch.applied_to(environment)},
      registry);
  launch.unset_old_names(registry, {});
  for (const std::string& name : launch.unset) {
    if (!environment.contains(name)) continue;
    problems.push_back(
        {"must-be-unset", name,
         fmt::format("{} is set in this environment, but {} needs it unset; `run --preset` and `gate` remove it", name,
                     preset.name),
         preset.places.contains(name) ? preset.places.at(name) : ""});
  }
  return problems;
}

}  // namespace opscope::flags
