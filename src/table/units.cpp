#include "table/units.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <cmath>
#include <initializer_list>

namespace opscope::table {
namespace {

std::string with_unit(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  return unit == units.begin() ? fmt::format("{:.0f} {}", value, *unit)
                               : fmt::format("{} {}", format_number(value), *unit);
}

}  // namespace

std::string format_number(double value) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f}", value, size >= 99.95 || size == 0 ? 0 : size >= 9.995 ? 1 : size >= 0.0995 ? 2 : 3);
}

std::string format_count(double value) {
  std::string digits = fmt::format("{:.0f}", value);
  const size_t first = value < 0 ? 1 : 0;
  for (size_t at = digits.size(); at > first + 3; at -= 3) digits.insert(at - 3, ",");
  return digits;
}

std::string format_time(double ns) { return with_unit(ns, 1000, {"ns", "µs", "ms", "s"}); }
std::string format_bytes(double bytes) { return with_unit(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"}); }
std::string format_flops(double flops) { return with_unit(flops, 1000, {"", "k", "M", "G", "T", "P"}); }
std::string format_share(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string format_calendar_time(int64_t unix_ms) {
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<std::time_t>(unix_ms / 1000)), unix_ms % 1000);
}

}  // namespace opscope::table
