#include "cli/values.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "flags/words.h"

namespace opscope::cli {
namespace {

[[noreturn]] void reject(std::string_view option, const std::string& text, std::string_view wanted) {
  throw base::usage_error(fmt::format("{} takes {}, not '{}'", option, wanted, text));
}

// Returns what follows the number; `value` is negative if there is none.
std::string_view take_amount(const std::string& text, double& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || !(value < 1e15)) value = -1;
  return std::string_view(text).substr(static_cast<size_t>(end - text.data()));
}

}  // namespace

uint32_t parse_count(std::string_view option, const std::string& text, uint32_t most) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range || value > most)
    reject(option, text, fmt::format("a number up to {}", most));
  if (error != std::errc() || end != text.data() + text.size()) reject(option, text, "a whole number");
  return value;
}

int64_t parse_time_ns(std::string_view option, const std::string& text) {
  constexpr std::array<std::pair<std::string_view, double>, 8> kUnits = {
      {{"", 1e9}, {"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"µs", 1e3}, {"ns", 1}, {"m", 60e9}, {"h", 3600e9}}};
  double value = -1;
  const std::string_view unit = take_amount(text, value);
  for (const auto& [name, ns] : kUnits) {
    if (unit == name && value >= 0 && value * ns < 9e18) return std::llround(value * ns);
  }
  reject(option, text, "a time such as 1.5s or 250ms");
}

double parse_percentage(std::string_view option, const std::string& text) {
  double value = -1;
  const std::string_view unit = take_amount(text, value);
  if (value < 0 || !(unit.empty() || unit == "%")) reject(option, text, "a percentage such as 3%");
  return value / 100;
}

std::string shell_word(const std::string& text) { return flags::shell_word(text); }

}  // namespace opscope::cli
