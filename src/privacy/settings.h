// What the flag registry knows about the values of options and variables, in a form that the recorder can carry.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace opscope::privacy {

enum class ValueKind : uint8_t {
  kNone,        // a switch that takes no value
  kNumber,      // numbers, lists and ranges of them, and the entry's words
  kWord,        // the entry's words, and lists of them
  kOnOrOff,     // the words for those
  kText,        // a setting of any form, such as a pattern of tensor names
  kModel,       // a model's path
  kPrivate,     // a prompt, a key, a host or the like
  kSubcommand,  // not an option, but a word that may follow the program's name
};
constexpr std::array<std::string_view, 8> kValueKindNames = {"none", "number", "word",    "on-off",
                                                             "text", "model",  "private", "subcommand"};

// All three lists are separated by spaces.
struct Setting {
  ValueKind kind;
  std::string_view names;
  std::string_view words;
  std::string_view programs;  // each a name, or a beginning and `*`; empty for any program
};

// A table has a line `programs | llama-* llama` before each registry's entries, and then lines such as
// `number | --gpu-layers -ngl | auto all`. A later entry hides an earlier one that suits the program as well.
class Settings {
 public:
  // The shipped table, and `more` on top, which must outlive this.
  explicit Settings(std::string_view more);

  // Null if there is none. `program` is a file's name, and does not matter to a variable.
  const Setting* find(std::string_view program, std::string_view name) const;
  bool is_known_program(std::string_view program) const;

 private:
  void add(std::string_view table);

  std::vector<Setting> entries_;
};

std::string_view shipped_settings_table();

inline bool is_listed(std::string_view word, std::string_view list) {
  return !word.empty() && base::any_part(list, " ", [&](std::string_view item) { return item == word; });
}

}  // namespace opscope::privacy
