#include "flags/gate_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace opscope::flags {
namespace {

struct Unit {
  Quantity quantity;
  std::string_view name;
  double size;
};

constexpr double kMebibyte = 1 << 20;
constexpr std::array<Unit, 19> kUnits = {{
    {Quantity::kTime, "", 1e9},
    {Quantity::kTime, "s", 1e9},
    {Quantity::kTime, "ms", 1e6},
    {Quantity::kTime, "us", 1e3},
    {Quantity::kTime, "m", 60e9},
    {Quantity::kTime, "min", 60e9},
    {Quantity::kTime, "h", 3600e9},
    {Quantity::kRate, "", 1},
    {Quantity::kRate, "t/s", 1},
    {Quantity::kRate, "tokens/s", 1},
    {Quantity::kBytes, "b", 1},
    {Quantity::kBytes, "kb", 1e3},
    {Quantity::kBytes, "mb", 1e6},
    {Quantity::kBytes, "gb", 1e9},
    {Quantity::kBytes, "kib", 1024},
    {Quantity::kBytes, "mib", kMebibyte},
    {Quantity::kBytes, "gib", 1024 * kMebibyte},
    {Quantity::kError, "", 1},
    {Quantity::kError, "db", 1},
}};

}  // namespace

bool is_error_metric(std::string_view name) { return is_among(name, {"mae", "rmse", "p99", "max", "psnr"}); }

Quantity Limit::quantity() const {
  if (metric == "peak_memory") return Quantity::kBytes;
  if (is_error_metric(metric)) return Quantity::kError;
  return is_maximum ? Quantity::kTime : Quantity::kRate;
}

Limit Limit::parse(const std::string& metric, const std::string& amount, bool is_maximum) {
  Limit limit{metric, is_maximum, 0};
  if (metric.empty()) throw base::usage_error("a limit needs a name, as in wall=40s");
  const bool is_phase = metric != "wall" && metric != "peak_memory" && !is_error_metric(metric);
  if (!is_phase && is_maximum == (metric == "psnr"))
    throw base::usage_error(fmt::format("{} takes a {}", metric, is_maximum ? "minimum" : "maximum"));
  for (const Unit& unit : kUnits) {
    std::string text = lower_case(amount);
    if (unit.quantity != limit.quantity() || !text.ends_with(unit.name)) continue;
    text.resize(text.size() - unit.name.size());
    text.erase(text.find_last_not_of(' ') + 1);
    const double number = to_number(text).value_or(-1);
    limit.value = number * unit.size;
    if (number >= 0 && limit.value < 9e18) return limit;
  }
  constexpr std::array kWanted = {"a time such as 40s or 250ms", "tokens a second, such as 30",
                                  "a size such as 6GiB or 500MB", "a number"};
  throw base::usage_error(fmt::format("the {} of {} takes {}, not '{}'", is_maximum ? "maximum" : "minimum", metric,
                                      kWanted[static_cast<size_t>(limit.quantity())], amount));
}

std::string Limit::amount() const {
  if (quantity() == Quantity::kTime) return fmt::format("{:.6g}s", value / 1e9);
  if (quantity() == Quantity::kBytes) return fmt::format("{:.6g}MiB", value / kMebibyte);
  return fmt::format("{:.6g}", value);
}

void GateSpec::set(const Limit& limit) {
  std::erase_if(limits,
                [&](const Limit& old) { return old.metric == limit.metric && old.is_maximum == limit.is_maximum; });
  limits.push_back(limit);
}

bool GateSpec::limits_error() const { return std::ranges::any_of(limits, is_error_metric, &Limit::metric); }

}  // namespace opscope::flags
