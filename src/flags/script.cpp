#include "flags/script.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "flags/services.h"
#include "flags/shell_syntax.h"
#include "os/process.h"

namespace opscope::flags {
namespace {

using Command = std::span<const ShellWord>;

constexpr int kMaxNesting = 8;

struct Shell {
  Invocation exported;
  std::map<std::string, ShellWord> unexported;
  bool has_unused_exports = false;
  bool exports_all = false;
  int nesting = 0;
};

std::optional<std::pair<std::string, std::string>> as_assignment(const std::string& word) {
  const size_t equals = word.find('=');
  if (equals == std::string::npos || !is_variable_name(word.substr(0, equals))) return std::nullopt;
  return std::pair(word.substr(0, equals), word.substr(equals + 1));
}

// The NAME of `$env:NAME`, `${env:NAME}` or `Env:\NAME`, and whatever follows it.
std::optional<std::pair<std::string, std::string>> as_powershell_variable(const std::string& word) {
  for (const std::string_view start : {"$env:", "${env:", "env:\\", "env:"}) {
    if (!lower_case(word).starts_with(start)) continue;
    const std::string rest = word.substr(start.size());
    const auto length = static_cast<size_t>(std::ranges::find_if_not(rest, is_name_character) - rest.begin());
    return std::pair(rest.substr(0, length), rest.substr(std::min(rest.find('='), rest.size())));
  }
  return std::nullopt;
}

void unset(Invocation& invocation, const std::string& name) {
  invocation.variables.erase(name);
  invocation.unset.insert(name);
}

// A batch file's commands ignore case, and so do its variables' names. `start` takes switches and a window's title.
ShellCommand in_posix_words(ShellCommand command) {
  if (command[0].text.starts_with('@')) command[0].text.erase(0, 1);
  const std::string verb = lower_case(command[0].text);
  if (is_among(verb, {"call", "start", "echo", "cd"})) command[0].text = verb;
  if (verb == "setx" && command.size() > 2)
    command = {command[0], {command[1].text + "=" + command[2].text, command[1].line}};
  if (is_among(verb, {"set", "setx"})) {
    command[0].text = "set";
    for (ShellWord& word : std::span(command).subspan(1)) {
      if (const auto assignment = as_assignment(word.text))
        word.text = base::upper_case(assignment->first) + "=" + assignment->second;
    }
  }
  if (verb != "start") return command;
  const auto options = std::ranges::find_if(command, [](const ShellWord& word) { return is_switch(word.text); });
  if (options != command.end() && options > command.begin() + 2) command.erase(command.begin() + 1, options - 1);
  return command;
}

class Interpreter {
 public:
  Interpreter(const std::string& file, const Registry& registry) : file_(file), registry_(registry) {}

  void run(std::string_view script, Dialect dialect, size_t first_line, Shell shell) {
    bool takes_arguments = false;
    for (const ShellCommand& command : split_commands(script, dialect, first_line)) {
      if (std::exchange(takes_arguments, lower_case(command.back().text).ends_with("::setenvironmentvariable"))) {
        std::string joined;
        for (const ShellWord& word : command) joined += word.text + ",";
        Words arguments = split(joined, ',');
        std::erase(arguments, "");
        if (!arguments.empty()) set_windows(shell, arguments[0], arguments.size() > 1 ? arguments[1] : "", command[0]);
      } else if (dialect == Dialect::kCmd) {
        run_posix(in_posix_words(command), shell);
      } else if (dialect != Dialect::kPowerShell || !run_powershell(command, shell)) {
        run_posix(command, shell);
      }
    }
    if (shell.has_unused_exports) invocations.push_back(shell.exported);
    for (const auto& [name, word] : shell.unexported) {
      const Flag* flag = registry_.variable(name) ? registry_.variable(name) : registry_.renamed_from(name);
      const bool is_used =
          script.find("$" + name) != std::string::npos || script.find("${" + name) != std::string::npos;
      if (flag && flag->kind == Kind::kEnvironment && !is_used && starts_a_program_)
        problems.push_back(
            {"not-exported", name, name + " is set but never exported, so no program sees it", place(word)});
    }
    // A file of bare assignments is one that `env`, Docker or systemd reads.
    if (starts_a_program_ || shell.unexported.empty()) return;
    for (const auto& [name, word] : shell.unexported) set(shell.exported, name, word.text, word);
    if (shell.has_unused_exports) invocations.pop_back();
    invocations.push_back(shell.exported);
  }

  void run_file(std::string_view text) {
    const std::optional<std::vector<Service>> services = services_in(text, file_);
    if (!services) {
      const std::string name = lower_case(file_);
      return run(text, name.ends_with(".bat") || name.ends_with(".cmd") ? Dialect::kCmd : dialect_of(text), 1, {});
    }
    for (const Service& service : *services) {
      Shell shell;
      shell.exported.is_local = !service.is_in_container;
      for (const ShellWord& word : service.assignments) {
        if (const auto assignment = as_assignment(word.text))
          export_variable(shell, assignment->first, assignment->second, word);
      }
      run_posix(service.command, shell);
      if (service.command.empty()) invocations.push_back(shell.exported);
    }
  }

  std::vector<Invocation> invocations;
  Problems problems;

 private:
  std::string place(const ShellWord& word) const { return fmt::format("{}:{}", file_, word.line); }

  void set(Invocation& invocation, const std::string& name, const std::string& value, const ShellWord& word) const {
    invocation.variables[name] = value;
    invocation.places[name] = place(word);
  }

  void export_variable(Shell& shell, const std::string& name, const std::string& value, const ShellWord& word) const {
    set(shell.exported, name, value, word);
    shell.unexported.erase(name);
    shell.has_unused_exports = true;
  }

  // There, an empty value removes the variable.
  void set_windows(Shell& shell, const std::string& name, const std::string& value, const ShellWord& word) const {
    export_variable(shell, name, value, word);
    if (value.empty() || lower_case(value) == "$null") unset(shell.exported, name);
  }

  bool run_powershell(Command command, Shell& shell) const {
    const std::string verb = lower_case(command[0].text);
    const bool removes = is_among(verb, {"remove-item", "rm", "del", "clear-item"});
    for (size_t i = 0; i < (removes || verb == "set-item" ? command.size() : 1); ++i) {
      const auto variable = as_powershell_variable(command[i].text);
      if (!variable) continue;
      std::string value = variable->second;
      for (const ShellWord& word : command.subspan(i + 1)) value += lower_case(word.text) == "-value" ? "" : word.text;
      if (i == 0 && !value.starts_with('=')) return false;
      set_windows(shell, variable->first, removes ? "" : value.substr(i == 0 ? 1 : 0), command[i]);
      return true;
    }
    return false;
  }

  bool run_builtin(const std::string& name, Command arguments, Shell& shell) const {
    const auto has = [&](const char* option) { return std::ranges::count(arguments, option, &ShellWord::text) > 0; };
    const bool exports =
        name == "export" || (is_among(name, {"declare", "typeset"}) && has("-x")) || lower_case(name) == "set";
    if (name == "set" && (has("-a") || has("allexport"))) shell.exports_all = true;
    for (const ShellWord& word : arguments) {
      if (name == "unset") {
        unset(shell.exported, word.text);
        shell.unexported.erase(word.text);
      } else if (const auto assignment = as_assignment(word.text); assignment && exports) {
        export_variable(shell, assignment->first, assignment->second, word);
      } else if (exports && shell.unexported.contains(word.text)) {
        const ShellWord assigned = shell.unexported.at(word.text);
        export_variable(shell, word.text, assigned.text, assigned);
      }
    }
    return exports ||
           is_among(name, {"unset", "cd",   "echo",  "printf", "mkdir", "rm",     "cp",         "mv",          "chmod",
                           "sleep", "date", "[",     "[[",     "test",  "fi",     "done",       "}",           "for",
                           "case",  "esac", "exit",  "local",  "tee",   "source", ".",          "cat",         "grep",
                           "true",  ":",    "pushd", "popd",   "cmake", "make",   "Write-Host", "Set-Location"});
  }

  void run_posix(Command command, Shell& shell) {
    Invocation invocation = shell.exported;
    std::vector<std::pair<std::string, ShellWord>> assigned;
    bool after_env = false;
    for (; !command.empty(); command = command.subspan(1)) {
      const std::string& word = command[0].text;
      if (const auto assignment = as_assignment(word)) {
        set(invocation, assignment->first, assignment->second, command[0]);
        assigned.emplace_back(assignment->first, ShellWord{assignment->second, command[0].line});
      } else if (after_env && word == "-u" && command.size() > 1) {
        command = command.subspan(1);
        unset(invocation, command[0].text);
      } else if (is_among(word, {"env", "/usr/bin/env"})) {
        after_env = true;
      } else if (!is_among(word, {"if", "then", "else", "elif", "while", "until", "do", "{", "!", "exec", "time",
                                  "nohup", "sudo", "call", "start"})) {
        break;
      }
    }
    if (command.empty()) {
      for (const auto& [name, value] : assigned) {
        shell.unexported[name] = value;
        if (shell.exports_all || shell.exported.variables.contains(name))
          export_variable(shell, name, value.text, value);
      }
      return;
    }
    if (run_builtin(command[0].text, command.subspan(1), shell) || run_nested(command, invocation, shell)) return;
    for (const ShellWord& word : command) {
      invocation.command.push_back(word.text);
      if (is_switch(word.text)) invocation.places[word.text] = place(word);
      // As in `taskset f0 env A=1 program`.
      const auto assignment = after_env ? as_assignment(word.text) : std::nullopt;
      if (assignment) set(invocation, assignment->first, assignment->second, word);
      after_env = word.text == "env" || assignment;
    }
    invocations.push_back(std::move(invocation));
    shell.has_unused_exports = false;
    starts_a_program_ = true;
  }

  // `adb shell …`, `ssh host …` and `sh -c …`, of which only the last passes variables on.
  bool run_nested(Command command, const Invocation& outer, const Shell& shell) {
    const std::string name = lower_case(command[0].text.substr(command[0].text.find_last_of("/\\") + 1));
    const auto after = [&](const char* word) {
      return static_cast<size_t>(std::ranges::find(command, word, &ShellWord::text) - command.begin()) + 1;
    };
    const bool is_shell = is_among(name, {"sh", "bash", "zsh", "dash", "su"});
    size_t first = is_shell                                ? std::min(after("-c"), after("-lc"))
                   : name.find("adb") != std::string::npos ? after("shell")
                                                           : SIZE_MAX;
    if (name == "ssh") {
      for (first = 1; first < command.size() && is_switch(command[first].text); ++first)
        first += is_among(command[first].text, {"-p", "-i", "-o", "-l", "-F", "-J"}) ? 1 : 0;
      ++first;
    }
    if (first >= command.size() || shell.nesting == kMaxNesting) return false;
    std::string script;
    size_t line = command[first].line;
    for (const ShellWord& word : command.subspan(first)) {
      for (; line < word.line; ++line) script += "\\\n";
      script += word.text + " ";
      line += static_cast<size_t>(std::ranges::count(word.text, '\n'));
    }
    Shell inner{is_shell ? outer : Invocation(), {}, false, false, shell.nesting + 1};
    inner.exported.is_local = is_shell && outer.is_local;
    run(script, Dialect::kPosix, command[first].line, inner);
    return true;
  }

  const std::string& file_;
  const Registry& registry_;
  bool starts_a_program_ = false;
};

}  // namespace

std::vector<Invocation> invocations_in(std::string_view script, const std::string& file, const Registry& registry) {
  Interpreter interpreter(file, registry);
  interpreter.run_file(script);
  return std::move(interpreter.invocations);
}

Checked check_script(std::string_view script, const std::string& file, const Words& command, const Registry& registry) {
  Interpreter interpreter(file, registry);
  interpreter.run_file(script);
  Problems problems = interpreter.problems;
  std::set<std::string> settings;
  const Variables environment = os::environment();
  std::set<std::string> seen;
  for (Invocation& invocation : interpreter.invocations) {
    invocation.is_script = true;
    invocation.search_paths = environment;
    if (!command.empty()) {
      // The script's own program may be on another device, or named by a variable.
      invocation.is_local = true;
      if (invocation.command.empty()) invocation.command = command;
      invocation.command[program_index(invocation.command, registry)] = program_of(command, registry);
    }
    for (const std::string& name : known_settings(invocation, registry))
      settings.insert(name + "@" + (invocation.places.contains(name) ? invocation.places.at(name) : ""));
    for (Problem& problem : check(invocation, registry)) {
      if (seen.insert(problem.line()).second) problems.push_back(std::move(problem));
    }
  }
  std::ranges::stable_sort(problems, {},
                           [](const Problem& problem) { return std::pair(problem.place.size(), problem.place); });
  return {problems, settings.size()};
}

}  // namespace opscope::flags
