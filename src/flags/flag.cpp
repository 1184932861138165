#include "flags/flag.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

namespace opscope::flags {

std::optional<bool> meant_as_on(std::string_view value) {
  const std::string word = lower_case(value);
  if (is_among(word, {"", "false", "off", "no", "n", "disabled", "unset"})) return false;
  if (is_among(word, {"true", "on", "yes", "y", "enabled"})) return true;
  const std::optional<double> number = to_number(word);
  return number ? std::optional(*number != 0) : std::nullopt;
}

bool Flag::is_on(const std::optional<std::string>& value) const {
  if (!value) return on == OnRule::kUnlessZero || (on && meant_as_on(default_value).value_or(false));
  const long integer = std::strtol(value->c_str(), nullptr, 10);
  switch (on.value_or(OnRule::kSet)) {
    case OnRule::kSet: return true;
    case OnRule::kNotZero: return !value->empty() && !value->starts_with('0');
    case OnRule::kNonzero: return integer != 0;
    case OnRule::kUnlessZero: return !value->starts_with('0');
    case OnRule::kOne: return integer == 1;
    case OnRule::kWord: return is_among(*value, {"1", "on", "true", "enabled"});
  }
  return true;
}

bool Flag::allows(const std::string& value) const {
  if (std::ranges::count(values, value) > 0) return true;
  if (type == Type::kBool) return meant_as_on(value).has_value();
  if (type != Type::kInteger && type != Type::kNumber) return values.empty();
  const std::optional<double> number = to_number(value);
  if (type == Type::kInteger && value.find_first_of(".eE") != std::string::npos) return false;
  return number && *number >= least.value_or(*number) && *number <= most.value_or(*number);
}

std::string Flag::allowed_values() const {
  const std::string listed = fmt::format("{}", fmt::join(values, ", "));
  if (type == Type::kBool) return is_bare_switch() ? "no value" : kind == Kind::kBuild ? "ON or OFF" : "1 for on";
  if (type != Type::kInteger && type != Type::kNumber) return values.empty() ? "" : "one of " + listed;
  return fmt::format("a {}number{}{}{}", type == Type::kInteger ? "whole " : "",
                     least ? fmt::format(" from {}", *least) : "", most ? fmt::format(" up to {}", *most) : "",
                     values.empty() ? "" : ", or " + listed);
}

std::string Flag::when_on() const {
  constexpr std::array kMeanings = {"when set at all, even to 0",
                                    "when set and not starting with 0",
                                    "when a non-zero integer",
                                    "unless it starts with 0",
                                    "when 1",
                                    "when 1, on, true or enabled"};
  if (!on) return "";
  return kMeanings[static_cast<size_t>(*on)] +
         std::string(newer_builds_read_0 ? " (the newest builds read 0 as off)" : "");
}

}  // namespace opscope::flags
