#include "flags/shell_syntax.h"

#include <algorithm>
#include <utility>

#include "os/conventions.h"

namespace opscope::flags {
namespace {

class Splitter {
 public:
  Splitter(std::string_view script, Dialect dialect, size_t first_line)
      : rest_(script),
        escape_(dialect == Dialect::kPosix ? '\\'
                : dialect == Dialect::kCmd ? '^'
                                           : '`'),
        line_(first_line) {}

  std::vector<ShellCommand> run() {
    while (!rest_.empty()) {
      const char c = rest_[0];
      if (skip_continuation()) continue;
      if (!in_word_ && begins_comment()) {
        rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
      } else if (c == ' ' || c == '\t' || c == '\x1A' || (c == ',' && escape_ == '`' && !in_word_)) {
        take();
        in_word_ = false;
      } else if (std::string_view("\r\n;&|()").find(c) != std::string_view::npos) {
        take();
        in_word_ = false;
        if (!commands_.back().empty()) commands_.emplace_back();
      } else {
        if (!std::exchange(in_word_, true)) commands_.back().push_back({"", line_});
        take_part(commands_.back().back().text);
      }
    }
    if (commands_.back().empty()) commands_.pop_back();
    return std::move(commands_);
  }

 private:
  char take() {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    line_ += c == '\n' || (c == '\r' && !rest_.starts_with('\n')) ? 1 : 0;
    return c;
  }

  bool begins_comment() const {
    if (escape_ != '^') return rest_[0] == '#';
    return commands_.back().empty() && (rest_.starts_with("::") || lower_case(rest_.substr(0, 4)) == "rem ");
  }

  bool skip_continuation() {
    if (rest_.size() < 2 || rest_[0] != escape_ || (rest_[1] != '\n' && rest_[1] != '\r')) return false;
    take();
    if (take() == '\r' && rest_.starts_with('\n')) take();
    return true;
  }

  void take_part(std::string& word) {
    const char c = take();
    if (c == escape_ && !rest_.empty()) {
      word += take();
    } else if (c == '$' && rest_.starts_with('(')) {
      word += c;
      for (int depth = 0;
           !rest_.empty() && (word += take(), depth += (word.back() == '(') - (word.back() == ')')) > 0;) {
      }
    } else if ((c == '"' || c == '\'') && rest_.find(c) != std::string_view::npos) {
      take_quoted(c, word);
    } else {
      word += c;
    }
  }

  // Line breaks stay, so that lines can be counted when the text is a script in its turn.
  void take_quoted(char quote, std::string& word) {
    while (!rest_.empty()) {
      const char c = take();
      if (c == quote) return;
      const bool escapes = quote == '"' && c == escape_ && !rest_.empty() &&
                           std::string_view("\"\\$`").find(rest_[0]) != std::string_view::npos;
      word += escapes ? take() : c;
    }
  }

  std::string_view rest_;
  char escape_;
  size_t line_;
  bool in_word_ = false;
  std::vector<ShellCommand> commands_ = {{}};
};

}  // namespace

Dialect dialect_named(std::string_view name) {
  return name == "powershell" ? Dialect::kPowerShell : name == "cmd" ? Dialect::kCmd : Dialect::kPosix;
}

Dialect usual_dialect() { return dialect_named(os::kUsualShell); }

Dialect dialect_of(std::string_view script) {
  const std::string lower = lower_case(script);
  const auto has = [&](std::string_view sign) { return lower.find(sign) != std::string::npos; };
  if (has("@echo off") || has(" ^\n") || has(" ^\r")) return Dialect::kCmd;
  return has("$env:") || has("${env:") || has("-item env:") || has("[environment]::") ? Dialect::kPowerShell
                                                                                      : Dialect::kPosix;
}

std::vector<ShellCommand> split_commands(std::string_view script, Dialect dialect, size_t first_line) {
  return Splitter(script, dialect, first_line).run();
}

Words split_words(std::string_view line, Dialect dialect) {
  Words words;
  for (const ShellCommand& command : split_commands(line, dialect)) {
    for (const ShellWord& word : command) words.push_back(word.text);
  }
  return words;
}

}  // namespace opscope::flags
