#include "base/windows_command_line.h"

#include <algorithm>

namespace opscope::base {
namespace {

constexpr std::string_view kBlanks = " \t";

// Backslashes stand for themselves, unless a quote follows them. Then they are halved, and an odd one escapes the
// quote. In the program's own name they never do.
std::string take_word(std::string_view& rest, bool is_program) {
  std::string word;
  for (bool is_quoted = false; !rest.empty() && (is_quoted || kBlanks.find(rest[0]) == std::string_view::npos);) {
    const size_t backslashes = is_program ? 0 : std::min(rest.find_first_not_of('\\'), rest.size());
    if (!rest.substr(backslashes).starts_with('"')) {
      const size_t plain = std::max<size_t>(backslashes, 1);
      word += rest.substr(0, plain);
      rest.remove_prefix(plain);
      continue;
    }
    word.append(backslashes / 2, '\\');
    rest.remove_prefix(backslashes + 1);
    const bool is_escaped = backslashes % 2 == 1;
    const bool is_doubled = !is_escaped && !is_program && is_quoted && rest.starts_with('"');
    if (is_doubled) rest.remove_prefix(1);
    if (is_escaped || is_doubled) {
      word += '"';
    } else {
      is_quoted = !is_quoted;
    }
  }
  return word;
}

}  // namespace

std::vector<std::string> split_command_line(std::string_view line) {
  std::vector<std::string> words;
  for (size_t start = 0; (start = line.find_first_not_of(kBlanks)) != std::string_view::npos;) {
    line.remove_prefix(start);
    words.push_back(take_word(line, words.empty()));
  }
  return words;
}

std::string in_windows_quotes(const std::string& word) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char c : word) {
    if (c == '"') text.append(backslashes + 1, '\\');
    backslashes = c == '\\' ? backslashes + 1 : 0;
    text += c;
  }
  return text.append(backslashes, '\\') + '"';
}

std::string join_command_line(const std::vector<std::string>& words) {
  // The C library needs quotes only for blanks and quotes. The others mean something to a batch file.
  constexpr const char* kNeedQuotes = " \t\n\v\"&|<>^()";
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    line += word.empty() || word.find_first_of(kNeedQuotes) != std::string::npos ? in_windows_quotes(word) : word;
  }
  return line;
}

}  // namespace opscope::base
