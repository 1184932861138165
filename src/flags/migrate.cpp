#include "flags/migrate.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/unicode/encoding.h"
#include "flags/script.h"

namespace opscope::flags {
namespace {

constexpr size_t kContextLines = 3;

// A file's text with one char for each code unit, so that places in it map straight back to bytes.
struct CodeUnits {
  explicit CodeUnits(const std::string& bytes) {
    const base::Encoding encoding = base::encoding_of(bytes);
    width = encoding.unit_bytes;
    low_byte = encoding.is_big_endian ? width - 1 : 0;
    for (size_t i = 0; i + width <= bytes.size(); i += width) {
      const std::string_view unit = std::string_view(bytes).substr(i, width);
      text += unit == encode(unit.substr(low_byte, 1)) ? unit[low_byte] : ' ';
    }
    if (text.starts_with(base::kByteOrderMark)) text.replace(0, 3, "   ");
  }

  std::string encode(std::string_view ascii) const {
    std::string bytes(ascii.size() * width, '\0');
    for (size_t i = 0; i < ascii.size(); ++i) bytes[i * width + low_byte] = ascii[i];
    return bytes;
  }

  std::string text;
  size_t width = 1;
  size_t low_byte = 0;
};

bool is_log(const std::string& file, std::string_view text) {
  const Words parts = split(lower_case(base::file_name_of(file)), '.');
  if (is_among(parts.back(), {"sh", "bash", "zsh", "ps1", "bat", "cmd", "env", "toml"})) return false;
  const auto is_log_ending = [](const std::string& part) { return is_among(part, {"log", "out", "err"}); };
  if (std::any_of(parts.begin() + 1, parts.end(), is_log_ending)) return true;
  return !text.starts_with("#!") && std::ranges::any_of(split(text, '\n'), [](const std::string& line) {
    const std::string first = line.substr(0, line.find(' '));
    const bool names_function =
        first.ends_with(':') && first.size() < line.size() &&
        (first.starts_with("ggml_") || first.starts_with("llama_") || first.starts_with("whisper_"));
    return names_function || line.starts_with("[INFO") || line.starts_with("[DEBUG") || line.starts_with("[WARN");
  });
}

// Whether a program gets the new name while the old one holds another value or was unset on purpose.
bool renaming_changes_the_winner(const std::string& old, const Flag& flag, const std::vector<Invocation>& invocations) {
  return std::ranges::any_of(invocations, [&](const Invocation& invocation) {
    const Variables& variables = invocation.variables;
    if (!variables.contains(flag.name)) return variables.contains(old) && invocation.unset.contains(flag.name);
    return variables.contains(old) ? variables.at(old) != variables.at(flag.name) : invocation.unset.contains(old);
  });
}

bool has_word(const std::string& text, const std::string& word, std::string_view followed_by = "") {
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at > 0 && is_name_character(text[at - 1])) || is_name_character(text[end])) continue;
    const size_t next = text.find_first_not_of("\"' ", end);
    if (followed_by.empty() || (next != std::string::npos && followed_by.find(text[next]) != std::string_view::npos))
      return true;
  }
  return false;
}

// The word may go on to either side, as in `results/run-NAME-on.png`.
bool is_in_file_name(const std::string& text, size_t at, size_t end) {
  if (at > 0 && (text[at - 1] == '$' || text[at - 1] == '{')) return false;
  while (at > 0 && (is_name_character(text[at - 1]) || text[at - 1] == '-')) --at;
  while (is_name_character(text[end]) || text[end] == '-') ++end;
  return (at > 0 && text[at - 1] == '/') || (text[end] == '.' && is_name_character(text[end + 1]));
}

bool is_in_comment(std::string_view text, size_t at) {
  const size_t start = text.find_last_of("\r\n", at) + 1;
  char quote = 0;
  for (size_t i = start; i < at; ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"' || text[i] == '\'') {
      quote = quote == 0 ? text[i] : quote == text[i] ? '\0' : quote;
    } else if (text[i] == '#' && quote == 0 && (i == start || text[i - 1] == ' ' || text[i - 1] == '\t')) {
      return true;
    }
  }
  return false;
}

// Past whatever can stand between a name and its value: `="`, `:-`, `" -eq '`, `", "`.
size_t start_of_value(const std::string& text, size_t at) {
  for (;;) {
    at = std::min(text.find_first_not_of("\"'\\`}=!:-, \t", at), text.size());
    const std::string word = lower_case(text.substr(at, 6));
    const size_t length = word.starts_with("value ") ? 6 : word.starts_with("eq ") || word.starts_with("ne ") ? 3 : 0;
    if (length == 0 || text[at - 1] != '-') return at;
    at += length;
  }
}

}  // namespace

Migration migrate(const std::string& bytes, const std::string& file, const Registry& registry) {
  const CodeUnits units(bytes);
  const std::string& text = units.text;
  if (text.find('\0') != std::string::npos) return {bytes, 0, {file + " is not text, so it is left alone"}};
  if (is_log(file, text)) return {bytes, 0, {file + " is a log, which records what was run, so it is left alone"}};

  Migration migration;
  size_t copied = 0;
  const auto replace = [&](size_t at, size_t length, const std::string& replacement) {
    migration.bytes += bytes.substr(copied, at * units.width - copied) + units.encode(replacement);
    copied = (at + length) * units.width;
    ++migration.changes;
  };
  const std::vector<Invocation> invocations = invocations_in(text, file, registry);
  std::map<std::string, bool> stays;
  for (size_t at = 0, end = 0; at < text.size(); at = std::max(end, at + 1)) {
    const bool is_long_switch = text.compare(at, 2, "--") == 0;
    for (end = at; end < text.size() && (is_name_character(text[end]) || (is_long_switch && text[end] == '-'));) ++end;
    if (end == at) continue;
    const std::string name = text.substr(at, end - at);
    const Flag* renamed = registry.renamed_from(name);
    const Flag* flag = renamed ? renamed : registry.variable(name);
    // A comment's prose may be about the old name itself, but a setting that is commented out should still work.
    if (!flag || is_in_file_name(text, at, end) ||
        (is_in_comment(text, at) && text.find_first_not_of(' ', end) != text.find('=', end)))
      continue;
    if (renamed && !stays.contains(name) &&
        stays
            .emplace(name, file.ends_with(".toml") ? has_word(text, flag->name)
                                                   : renaming_changes_the_winner(name, *flag, invocations))
            .first->second) {
      migration.warnings.push_back(fmt::format(
          "{} uses both {} and its new name {}. Renaming it would change which wins, so it stays; remove it by hand",
          file, name, flag->name));
    }
    if (renamed && !stays[name]) replace(at, name.size(), flag->name);
    const size_t value = start_of_value(text, end);
    for (const auto& [old, current] : flag->old_values) {
      if (text.compare(value, old.size(), old) != 0) continue;
      const char next = text[value + old.size()];
      if (is_name_character(next) || next == '/' || next == '.' || next == '-') continue;
      // As in `case … in old)` and `[ old = … ]`, where nothing says that it is this flag's value.
      if (!stays.contains(old) && stays.emplace(old, has_word(text, old, ")|=!")).first->second)
        migration.warnings.push_back(
            fmt::format("{} compares with the old value {}, so it stays; change it to {} by hand", file, old, current));
      if (!stays[old]) replace(value, old.size(), current);
      end = value + old.size();
      break;
    }
  }
  migration.bytes += bytes.substr(copied);
  return migration;
}

std::string unified_diff(std::string_view before, std::string_view after, const std::string& file) {
  const Words old_lines = split(before, '\n');
  const Words new_lines = split(after, '\n');
  const size_t count = std::min(old_lines.size(), new_lines.size()) - (before.ends_with('\n') ? 1 : 0);
  const auto line = [&](char mark, const Words& lines, size_t i) {
    return mark + lines[i] + (i + 1 == lines.size() ? "\n\\ No newline at end of file\n" : "\n");
  };
  std::string diff = fmt::format("--- {0}\n+++ {0}\n", file);
  for (size_t i = 0; i < count; ++i) {
    if (old_lines[i] == new_lines[i]) continue;
    const size_t first = i - std::min(i, kContextLines);
    for (size_t next = i + 1; next < count && next <= i + 2 * kContextLines; ++next) {
      if (old_lines[next] != new_lines[next]) i = next;
    }
    const size_t end = std::min(i + 1 + kContextLines, count);
    diff += fmt::format("@@ -{0},{1} +{0},{1} @@\n", first + 1, end - first);
    for (size_t k = first; k < end; ++k)
      diff +=
          old_lines[k] == new_lines[k] ? line(' ', old_lines, k) : line('-', old_lines, k) + line('+', new_lines, k);
  }
  return diff;
}

}  // namespace opscope::flags
