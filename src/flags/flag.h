// What is known about one variable, switch or build option.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "flags/words.h"

namespace opscope::flags {

enum class Kind : uint8_t { kEnvironment, kCommandLine, kBuild };
constexpr std::array<std::string_view, 3> kKindNames = {"environment", "command-line", "build"};

// A switch of type bool takes no value.
enum class Type : uint8_t { kString, kBool, kInteger, kNumber, kPath };
constexpr std::array<std::string_view, 5> kTypeNames = {"string", "bool", "integer", "number", "path"};

// How a program decides that a variable is on.
enum class OnRule : uint8_t { kSet, kNotZero, kNonzero, kUnlessZero, kOne, kWord };
constexpr std::array<std::string_view, 6> kOnNames = {"set", "not-0", "nonzero", "unless-0", "one", "word"};

struct Flag {
  std::string name;
  Kind kind = Kind::kEnvironment;
  Type type = Type::kString;
  std::string default_value;  // empty if it is unset by default
  Words values;               // all that are allowed or, for a number, the words that are allowed too
  std::optional<double> least;
  std::optional<double> most;
  std::optional<OnRule> on;
  std::string purpose;
  Words spellings;       // of a switch, its name among them
  std::string variable;  // that stands in for a switch
  Words old_names;
  std::map<std::string, std::string> old_values;
  Words mistaken_names;  // that never existed, but that people arrive at
  Words needs;           // each `NAME` or `NAME=value`
  Words conflicts;
  std::string capped_by;
  std::string hard_coded;           // the value that the program uses, whatever it is given
  bool either_name_counts = false;  // some builds take it for on if its old or its new name is
  bool newer_builds_read_0 = false;
  bool changes_results = false;
  bool names_model = false;  // of a path, which may then be stored
  size_t source = 0;         // its index in the registry's sources

  bool is_bare_switch() const { return kind == Kind::kCommandLine && type == Type::kBool; }
  // As the program reads it. A flag without a rule is on whenever it is given.
  bool is_on(const std::optional<std::string>& value) const;
  bool allows(const std::string& value) const;
  // `a whole number from 0 to 100`, `one of a, b`; empty if anything goes.
  std::string allowed_values() const;
  // `when set at all, even to 0`; empty if it has no rule.
  std::string when_on() const;
};

// What someone who writes this value means; nothing if it is not a word for on or off.
std::optional<bool> meant_as_on(std::string_view value);

}  // namespace opscope::flags
