#include "cli/options/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "flags/shell_quoting.h"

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

// A number alone is seconds. Parts add up, as in `1h30m`.
std::optional<int64_t> time_in(std::string text) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>({{"s", 1e9},
                                                                              {"ms", 1e6},
                                                                              {"us", 1e3},
                                                                              {"µs", 1e3},
                                                                              {"ns", 1},
                                                                              {"m", 60e9},
                                                                              {"min", 60e9},
                                                                              {"h", 3600e9},
                                                                              {"d", 86400e9}});
  double total_ns = 0;
  for (bool is_first = true; is_first || !text.empty(); is_first = false) {
    double value = -1;
    const std::string rest(take_amount(text, value));
    const std::string unit = rest.substr(0, rest.find_first_of("0123456789"));
    const auto* known =
        std::ranges::find(kUnits, is_first && rest.empty() ? "s" : unit, [](const auto& it) { return it.first; });
    if (value < 0 || known == kUnits.end()) return std::nullopt;
    total_ns += value * known->second;
    text = rest.substr(unit.size());
  }
  return total_ns < 9e18 ? std::optional(std::llround(total_ns)) : std::nullopt;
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
  if (const std::optional<int64_t> ns = time_in(text)) return *ns;
  reject(option, text, "a time such as 1.5s or 250ms");
}

int64_t parse_signed_time_ns(std::string_view option, const std::string& text) {
  const bool is_negative = text.starts_with('-');
  const std::optional<int64_t> ns = time_in(text.substr(is_negative ? 1 : 0));
  if (!ns || (is_negative && *ns == 0))
    reject(option, text, "a time such as 1.5s, 250ms or 1h30m, or -10s for that long before the end");
  return is_negative ? -*ns : *ns;
}

int64_t parse_bytes(std::string_view option, const std::string& text) {
  constexpr std::string_view kPrefixes = "KMGT";
  double value = -1;
  std::string unit(take_amount(text, value));
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  const size_t power = unit.empty() ? std::string_view::npos : kPrefixes.find(unit[0]);
  const std::string rest = unit.substr(unit.empty() ? 0 : 1);
  const bool has_unit = power != std::string_view::npos && (rest.empty() || rest == "B" || rest == "IB");
  const double bytes = has_unit ? value * std::pow(rest == "IB" ? 1024 : 1000, static_cast<double>(power + 1)) : -1;
  if (bytes < 0 || bytes >= 9e18) reject(option, text, "a size such as 500MB or 20GB");
  return std::llround(bytes);
}

double parse_percentage(std::string_view option, const std::string& text) {
  double value = -1;
  const std::string_view unit = take_amount(text, value);
  if (value < 0 || !(unit.empty() || unit == "%")) reject(option, text, "a percentage such as 3%");
  return value / 100;
}

std::string shell_word(const std::string& text) { return flags::word_to_paste(text); }

}  // namespace opscope::cli
