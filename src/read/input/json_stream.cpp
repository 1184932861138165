#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "read/input/cursor.h"
#include "read/input/json.h"
#include "read/input/limits.h"

namespace opscope::read {
namespace {

constexpr size_t kUsualRecordBytes = 4096;

bool begins_record(std::string_view text) {
  constexpr size_t kMostIndent = 64;
  return Cursor(text.substr(0, kMostIndent)).skip("{\"");
}

}  // namespace

std::optional<size_t> json_value_length(std::string_view text) {
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    // A record that lost a quote or a brace ends where the next line begins another, rather than swallow the rest.
    if (c == '\n' && (in_string || depth == 1) && text[0] == '{' && begins_record(text.substr(i)) &&
        (in_string || !trim(text.substr(0, i)).ends_with(':')))
      return i;
    if (in_string) {
      i += c == '\\' ? 1 : 0;
      in_string = c != '"';
      if (!in_string && depth == 0) return i + 1;
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      if (++depth > limit::kNesting)
        throw base::broken_input(fmt::format("its JSON nests deeper than the limit of {} levels", limit::kNesting));
    } else if (depth == 0 && (c == ',' || c == '}' || c == ']' || c == '\n')) {
      return std::max<size_t>(i, 1);
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return i + 1;
    }
  }
  return std::nullopt;
}

std::optional<size_t> find_json(std::string_view text) {
  for (size_t at = 0; (at = text.find_first_of("[{", at)) != std::string_view::npos; ++at) {
    size_t before = at;
    while (before > 0 && (text[before - 1] == ' ' || text[before - 1] == '\t')) --before;
    Cursor line(text.substr(at));
    if ((before == 0 || is_space(text[before - 1])) && (line.skip("{ \"") || line.skip("[ { \""))) return at;
  }
  return std::nullopt;
}

bool has_json_key(std::string_view text, std::string_view key) {
  const std::string quoted = fmt::format("\"{}\"", key);
  for (Cursor cursor(text); cursor.seek(quoted);) {
    if (cursor.skip(":")) return true;
  }
  return false;
}

std::string_view JsonStream::look_ahead(size_t bytes) {
  for (std::string_view text; !(text = input_.peek(1)).empty();) {
    const auto gap = std::ranges::find_if(text, [](char c) { return !is_space(c) && c != ','; }) - text.begin();
    input_.skip(static_cast<size_t>(gap));
    if (gap < std::ssize(text)) break;
  }
  return input_.peek(bytes);
}

bool JsonStream::enter(char bracket) {
  if (!look_ahead(1).starts_with(bracket)) return false;
  input_.skip(1);
  return true;
}

bool JsonStream::closes(char bracket) {
  cut_short_ = cut_short_ || look_ahead(1).empty();
  return cut_short_ || enter(bracket);
}

std::string_view JsonStream::value() {
  for (size_t wanted = kUsualRecordBytes;; wanted *= 2) {
    const std::string_view text = look_ahead(wanted).substr(0, wanted);
    if (const std::optional<size_t> length = json_value_length(text)) {
      input_.skip(*length);
      return text.substr(0, *length);
    }
    if (text.size() < wanted) {
      input_.skip(text.size());
      cut_short_ = true;
      return {};
    }
    if (wanted >= limit::kLineBytes)
      throw base::broken_input(
          fmt::format("a JSON record is longer than the limit of {} MiB", limit::kLineBytes >> 20));
  }
}

std::optional<std::string> JsonStream::next_key() {
  while (!closes('}')) {
    const std::string text(value());
    if (text.size() >= 2 && text[0] == '"' && enter(':')) return text.substr(1, text.size() - 2);
  }
  return std::nullopt;
}

std::optional<std::string_view> JsonStream::next_item() {
  if (closes(']')) return std::nullopt;
  // Anything but a record is another writer's line that landed in the same file.
  if (!look_ahead(1).starts_with('{')) {
    const std::string_view line = input_.read_line();
    cut_short_ = !is_space(line.back()) && !trim(line).ends_with(']') && !trim(line).ends_with('}');
    return cut_short_ ? std::nullopt : std::optional(trim(line));
  }
  const std::string_view text = value();
  return cut_short_ ? std::nullopt : std::optional(text);
}

}  // namespace opscope::read
