#include "flags/shell_quoting.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/windows_command_line.h"

namespace opscope::flags {
namespace {

// PowerShell would cut a switch such as -o.txt in two, and takes a lone -- for its own.
bool is_plain_on_windows(const std::string& word) {
  const auto is_plain = [](char c) { return is_name_character(c) || base::contains("-./\\:", {&c, 1}); };
  return !word.empty() && word != "--" && std::ranges::all_of(word, is_plain) &&
         !(word[0] == '-' && word.find_first_of(".:") != std::string::npos);
}

// PowerShell takes the typographic single quotes for quotes too.
std::string in_powershell_quotes(std::string text) {
  for (const std::string_view quote : {"'", "‘", "’", "‚", "‛"}) {
    for (size_t at = 0; (at = text.find(quote, at)) != std::string::npos; at += 2 * quote.size())
      text.insert(at, quote);
  }
  return "'" + text + "'";
}

std::string powershell_line(const Launch& launch) {
  Words statements;
  for (const std::string& name : launch.unset) statements.push_back("$env:" + name + " = $null");
  for (const auto& [name, value] : launch.variables)
    statements.push_back("$env:" + name + " = " + in_powershell_quotes(value));
  std::string command = "&";
  for (const std::string& word : launch.command)
    command += " " + (is_plain_on_windows(word) ? word : in_powershell_quotes(word));
  if (!launch.command.empty()) statements.push_back(command);
  return fmt::format("{}", fmt::join(statements, "; "));
}

// Quotes do not keep cmd from expanding %NAME%, and a quote inside would end them. So such a text has a caret before
// every sign that means something, its own quotes too.
std::string for_cmd(const std::string& quoted) {
  if (quoted.find_first_of("\r\n") != std::string::npos)
    throw base::usage_error("cmd has no way to write a line break in a word; try --shell powershell");
  if (quoted.find_first_of("\"%", 1) + 1 == quoted.size()) return quoted;
  std::string escaped;
  for (const char c : quoted) escaped += base::contains("\"%&|<>^()", {&c, 1}) ? std::string{'^', c} : std::string{c};
  return escaped;
}

std::string cmd_word(const std::string& word) {
  return is_plain_on_windows(word) ? word : for_cmd(base::in_windows_quotes(word));
}

std::string cmd_line(const Launch& launch) {
  Words statements;
  for (const std::string& name : launch.unset) statements.push_back("set \"" + name + "=\"");
  for (const auto& [name, value] : launch.variables)
    statements.push_back("set " + for_cmd(fmt::format("\"{}={}\"", name, value)));
  Words words;
  for (const std::string& word : launch.command) words.push_back(cmd_word(word));
  // cmd takes a slash in a program's name for the start of a switch.
  if (!words.empty()) std::ranges::replace(words[0], '/', '\\');
  if (!words.empty()) statements.push_back(fmt::format("{}", fmt::join(words, " ")));
  return fmt::format("{}", fmt::join(statements, " & "));
}

std::string posix_line(const Launch& launch) {
  std::string line = launch.variables.empty() && launch.unset.empty() ? "" : "env";
  for (const std::string& name : launch.unset) line += " -u " + name;
  for (const auto& [name, value] : launch.variables) line += " " + name + "=" + shell_word(value);
  return line + (line.empty() || launch.command.empty() ? "" : " ") + shell_words(launch.command);
}

}  // namespace

std::string shell_line(const Launch& launch, Dialect dialect) {
  return dialect == Dialect::kPowerShell ? powershell_line(launch)
         : dialect == Dialect::kCmd      ? cmd_line(launch)
                                         : posix_line(launch);
}

// Double quotes serve both cmd and PowerShell.
std::string word_to_paste(const std::string& text) {
  if (usual_dialect() == Dialect::kPosix) return shell_word(text);
  return is_plain_on_windows(text) ? text : base::in_windows_quotes(text);
}

}  // namespace opscope::flags
