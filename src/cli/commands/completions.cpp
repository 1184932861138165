#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/options/command.h"
#include "cli/options/values.h"
#include "cli/output/terminal.h"
#include "flags/words.h"

namespace opscope::cli {
namespace {

std::string for_bash(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  std::string values;
  std::string options;
  for (const Command& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> spellings = {"--help"};
    for (const Option& option : command.options) {
      for (const std::string& spelling : option.spellings()) {
        if (!option.is_positional()) spellings.push_back(spelling);
        if (option.choices.empty()) continue;
        values += fmt::format("    {}:{}) words='{}' ;;\n", command.name,
                              option.is_positional() ? command.name : spelling, fmt::join(option.choices, " "));
      }
    }
    options += fmt::format("    {}:*:-*) words='{}' ;;\n", command.name, fmt::join(spellings, " "));
  }
  return fmt::format(R"(_opscope() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words='' i
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${{COMP_WORDS[i]}} == -- ]] || continue
    ((i + 1 == COMP_CWORD)) && COMPREPLY=($(compgen -c -- "$current"))
    return 0
  done
  ((COMP_CWORD == 1)) && words='{} --help --version'
  case ${{COMP_WORDS[1]}}:$previous:$current in
{}  esac
  case ${{COMP_WORDS[1]}}:$previous in
{}  esac
  [[ -z $words ]] || COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _opscope opscope
)",
                     fmt::join(names, " "), options, values);
}

std::string for_zsh(const std::vector<Command>& commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : commands) {
    names.push_back(flags::shell_word(command.name + ":" + command.summary));
    cases += fmt::format("  {}) _arguments -S", command.name);
    for (const Option& option : command.options) {
      const std::string action =
          option.choices.empty() ? "_files" : fmt::format("({})", fmt::join(option.choices, " "));
      const std::string value = std::holds_alternative<bool*>(option.target) ? "" : ":value:" + action;
      for (const std::string& spelling : option.spellings()) {
        cases += " \\\n    " + flags::shell_word(option.is_positional()
                                                     ? "*" + value
                                                     : fmt::format("{}[{}]{}", spelling, option.help, value));
      }
    }
    cases += command.program ? " \\\n    '*::program:_normal' ;;\n" : " ;;\n";
  }
  return fmt::format(R"(#compdef opscope
if ((CURRENT == 2)); then
  local -a names=({})
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     fmt::join(names, " "), cases);
}

std::string for_fish(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    script += fmt::format("complete -c opscope -f -n __fish_use_subcommand -a {} -d {}\n", command.name,
                          flags::shell_word(command.summary));
    for (const Option& option : command.options) {
      if (option.is_positional() && option.choices.empty()) continue;
      script += fmt::format("complete -c opscope -n '__fish_seen_subcommand_from {}'", command.name);
      for (const std::string& spelling : option.spellings()) {
        if (!option.is_positional())
          script += spelling.starts_with("--") ? " -l " + spelling.substr(2) : " -s " + spelling.substr(1);
      }
      if (!option.choices.empty()) script += fmt::format(" -f -a '{}'", fmt::join(option.choices, " "));
      script += fmt::format("{} -d {}\n", std::holds_alternative<bool*>(option.target) ? "" : " -r",
                            flags::shell_word(option.help));
    }
  }
  return script;
}

}  // namespace

Command completions_command(const std::vector<Command>& all) {
  static std::string shell;
  return {"completions",
          "Print a script that completes opscope's commands in a shell",
          "SHELL",
          {{"SHELL", "", "One of", &shell, {"bash", "zsh", "fish"}, true}},
          {{"source <(opscope completions bash)", "For this shell only; an installed opscope needs nothing"}},
          [&all] {
            print(stdout, shell == "bash" ? for_bash(all) : shell == "zsh" ? for_zsh(all) : for_fish(all));
            return kSuccess;
          }};
}

}  // namespace opscope::cli
