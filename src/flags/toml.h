// TOML as a small tree whose errors name the file and line. Only toml.cpp sees the library, which is slow to compile.
#pragma once

#include <cstdint>

#include "flags/words.h"

namespace opscope::flags {

// Every accessor throws if the value is of another kind.
struct TomlValue {
  enum class Kind : uint8_t { kString, kNumber, kBoolean, kArray, kTable, kDate };

  Kind kind = Kind::kTable;
  std::string key;
  std::string place;  // `file:line`
  std::string scalar;
  std::vector<TomlValue> children;  // in the file's order

  const std::string& text() const;  // of a string, number or boolean
  double number() const;
  bool boolean() const;
  Words list() const;  // a single value counts as a list of one
  const std::vector<TomlValue>& entries() const;

  // Null if the table lacks the key.
  const TomlValue* find(std::string_view name) const;
  std::string text_at(std::string_view name) const { return find(name) ? find(name)->text() : ""; }
  Words list_at(std::string_view name) const { return find(name) ? find(name)->list() : Words(); }
  bool boolean_at(std::string_view name) const { return find(name) && find(name)->boolean(); }

  void allow_only(const Words& keys) const;
  [[noreturn]] void fail(const std::string& message) const;
};

TomlValue parse_toml(std::string_view text, const std::string& file);

std::string toml_string(std::string_view text);
std::string toml_list(const Words& words);

}  // namespace opscope::flags
