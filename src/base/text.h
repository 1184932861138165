// Small operations on text. Case is that of ASCII letters, whatever the locale.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::base {

constexpr bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

inline std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return upper;
}

constexpr std::string_view trim_front(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return trim_front(text);
}

// A capture may come from another system, so these take both kinds of separator.
constexpr std::string_view file_name_of(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1); }
// `llama-cli` for C:\llama\llama-cli.exe.
inline std::string_view program_name_of(std::string_view path) {
  const std::string_view name = file_name_of(path);
  return lower_case(name).ends_with(".exe") ? name.substr(0, name.size() - 4) : name;
}
// As in C:\models or c:/models.
constexpr bool begins_with_drive(std::string_view path) {
  return path.size() > 2 && (is_lower(path[0]) || is_upper(path[0])) && path[1] == ':' &&
         (path[2] == '\\' || path[2] == '/');
}

// Calls `matches` with each part between separators, empty ones too, until it returns true. Returns whether it did.
bool any_part(std::string_view text, std::string_view separator, const auto& matches) {
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + separator.size())) {
    if (matches(text.substr(0, end))) return true;
  }
  return matches(text);
}

// The parts as they are. There is always one, if only an empty one.
inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  any_part(text, {&separator, 1}, [&](std::string_view part) { return parts.emplace_back(part), false; });
  return parts;
}

// Each part without the spaces around it.
inline std::vector<std::string_view> split_trimmed(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  any_part(text, separator, [&](std::string_view part) { return parts.push_back(trim(part)), false; });
  return parts;
}

// The items of a list such as `a, b,`: trimmed, and without empty ones.
inline std::vector<std::string> split_at_commas(std::string_view list) {
  std::vector<std::string> items;
  for (const std::string_view item : split_trimmed(list, ",")) {
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

}  // namespace opscope::base
