// Takes a line of text apart from left to right.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace opscope::read {

constexpr double kNsPerUs = 1e3;
constexpr double kNsPerMs = 1e6;
constexpr double kNsPerSecond = 1e9;

using base::contains;
using base::is_digit;
using base::is_space;
using base::lower_case;
using base::split_trimmed;
using base::trim;

// The fields of one line of CSV, without their quotes.
std::vector<std::string> split_fields(std::string_view line, char separator);

// Each call first passes over spaces, and leaves the cursor as it was if it fails.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  // In a pattern, `#` stands for digits, and a space for any number of spaces.
  bool skip(std::string_view pattern);
  bool skip_adjacent(std::string_view pattern);
  // Moves past the next occurrence of the text.
  bool seek(std::string_view text);

  std::string_view word();
  // Not negative, and within the limit of a count.
  std::optional<int64_t> integer();
  // Not negative. With a decimal point or comma, and perhaps an exponent.
  std::optional<double> number();
  // A number of units, within the limit of a duration.
  std::optional<int64_t> time_ns(double unit_ns);
  // A number followed by `us`, `ms` or `s`.
  std::optional<int64_t> time_ns();

  std::string_view rest() const { return rest_; }
  bool at_end() const { return trim(rest_).empty(); }

 private:
  std::string_view rest_;
};

// Each wants the whole of the text.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_number(std::string_view text);
std::optional<int64_t> to_ns(std::optional<double> units, double unit_ns);

}  // namespace opscope::read
