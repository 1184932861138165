#include "flags/toml.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/error.h"

namespace opscope::flags {
namespace {

using Kind = TomlValue::Kind;

// The library recurses once for each part of a dotted key.
constexpr ptrdiff_t kMaxDotsInLine = 2000;

TomlValue convert(const toml::node& node, std::string_view key, const std::string& file) {
  TomlValue value{Kind::kNumber, std::string(key), fmt::format("{}:{}", file, node.source().begin.line), "", {}};
  if (const toml::table* table = node.as_table()) {
    value.kind = Kind::kTable;
    std::vector<std::pair<std::string_view, const toml::node*>> entries;
    for (const auto& [name, child] : *table) entries.emplace_back(name.str(), &child);
    std::ranges::stable_sort(entries, {}, [](const auto& entry) { return entry.second->source().begin.line; });
    for (const auto& [name, child] : entries) value.children.push_back(convert(*child, name, file));
  } else if (const toml::array* array = node.as_array()) {
    value.kind = Kind::kArray;
    for (const toml::node& child : *array) value.children.push_back(convert(child, key, file));
  } else if (const auto* text = node.as_string()) {
    value.kind = Kind::kString;
    value.scalar = text->get();
    if (value.scalar.find('\0') != std::string::npos) value.fail("no program can be given a NUL character");
  } else if (const auto* integer = node.as_integer()) {
    value.scalar = std::to_string(integer->get());
  } else if (const auto* number = node.as_floating_point()) {
    value.scalar = fmt::format("{}", number->get());
    if (value.scalar.find_first_not_of("-0123456789") == std::string::npos) value.scalar += ".0";
  } else if (const auto* boolean = node.as_boolean()) {
    value.kind = Kind::kBoolean;
    value.scalar = boolean->get() ? "true" : "false";
  } else {
    value.kind = Kind::kDate;
  }
  return value;
}

}  // namespace

const std::string& TomlValue::text() const {
  if (kind >= Kind::kArray) fail(key + " takes a string or a number");
  return scalar;
}

double TomlValue::number() const {
  const std::optional<double> value = to_number(text());
  if (!value) fail(key + " takes a number");
  return *value;
}

bool TomlValue::boolean() const {
  if (kind != Kind::kBoolean) fail(key + " takes true or false");
  return scalar == "true";
}

Words TomlValue::list() const {
  if (kind != Kind::kArray) return {text()};
  Words words;
  for (const TomlValue& child : children) words.push_back(child.text());
  return words;
}

const std::vector<TomlValue>& TomlValue::entries() const {
  if (kind != Kind::kTable) fail(fmt::format("{0} must be a table, as in [{0}]", key));
  return children;
}

const TomlValue* TomlValue::find(std::string_view name) const {
  const auto found = std::ranges::find(entries(), name, &TomlValue::key);
  return found == children.end() ? nullptr : &*found;
}

void TomlValue::allow_only(const Words& keys) const {
  for (const TomlValue& entry : entries()) {
    if (std::ranges::count(keys, entry.key) > 0) continue;
    const std::string hint = suggestion(entry.key, keys);
    entry.fail(fmt::format("unknown key '{}'{}", entry.key,
                           hint.empty() ? fmt::format("; the keys here are {}", fmt::join(keys, ", ")) : hint));
  }
}

void TomlValue::fail(const std::string& message) const { throw base::broken_input(place + ": " + message); }

TomlValue parse_toml(std::string_view text, const std::string& file) {
  size_t number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    const std::string_view key = std::string_view(line).substr(0, line.find('='));
    if (std::ranges::count(key, '.') > kMaxDotsInLine)
      throw base::broken_input(fmt::format("{}:{}: the key has too many parts", file, number));
  }
  try {
    return convert(toml::parse(text, std::string_view(file)), "", file);
  } catch (const toml::parse_error& error) {
    throw base::broken_input(fmt::format("{}:{}: {}", file, error.source().begin.line, error.description()));
  }
}

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    const bool is_control = static_cast<unsigned char>(c) < 0x20 || c == 0x7F;
    quoted += c == '\n' ? "\\n" : is_control ? fmt::format("\\u{:04X}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

std::string toml_list(const Words& words) {
  std::string list;
  for (const std::string& word : words) list += (list.empty() ? "" : ", ") + toml_string(word);
  return "[" + list + "]";
}

}  // namespace opscope::flags
