// Windows has no fnmatch, and its own patterns know no brackets. SQLite, which the command has anyway, matches alike.
#include <sqlite3.h>

#include "os/files.h"

namespace opscope::os {

bool matches_glob(const std::string& text, const std::string& pattern) {
  // SQLite negates a set only with ^, and escapes only with brackets.
  std::string its_pattern;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const bool is_escape = pattern[at] == '\\' && at + 1 < pattern.size();
    const bool negates = pattern[at] == '!' && its_pattern.ends_with('[');
    const char c = negates ? '^' : pattern[is_escape ? ++at : at];
    const bool is_unclosed = c == '[' && pattern.find(']', at + 2) == std::string::npos;
    const bool needs_brackets = is_unclosed || (is_escape && (c == '*' || c == '?' || c == '['));
    its_pattern += needs_brackets ? std::string{'[', c, ']'} : std::string{c};
  }
  return sqlite3_strglob(its_pattern.c_str(), text.c_str()) == 0;
}

}  // namespace opscope::os
