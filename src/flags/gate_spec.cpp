#include "flags/gate_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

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

std::optional<Latency> Latency::named(std::string_view name) {
  const std::string_view head = name.substr(0, name.find('.'));
  if (head != "first_token" && head != "token") return std::nullopt;
  constexpr double kUsualPercent = 95;
  const std::string statistic(name.substr(head.size()));
  if (statistic == ".mean") return Latency{head == "first_token", std::nullopt};
  const double percent = statistic.empty()             ? kUsualPercent
                         : statistic == ".max"         ? 100
                         : statistic.starts_with(".p") ? to_number(statistic.substr(2)).value_or(0)
                                                       : 0;
  if (!(percent > 0 && percent <= 100))
    throw base::usage_error(fmt::format(
        "there is no statistic {0}; there are {1}.p50, {1}.p99 and their like, {1}.mean and {1}.max", name, head));
  return Latency{head == "first_token", percent / 100};
}

bool is_load_metric(std::string_view name) { return name == "throughput" || Latency::named(name); }

void Load::set(std::string_view key, const std::string& value) {
  const double number = to_number(value).value_or(0);
  const auto count_up_to = [&](uint32_t most) {
    if (number < 1 || number > most || number != std::floor(number))
      throw base::usage_error(fmt::format("takes a whole number from 1 to {}, not '{}'", most, value));
    return static_cast<uint32_t>(number);
  };
  constexpr uint32_t kMostClients = 1024;
  constexpr uint32_t kMostTokens = 1 << 20;
  constexpr uint32_t kMostRequests = 100'000;
  constexpr double kLeastRate = 0.001;
  constexpr double kMostRate = 10'000;
  if (key == "rate" && !(number >= kLeastRate && number <= kMostRate))
    throw base::usage_error(
        fmt::format("takes requests a second, from {} to {}, not '{}'", kLeastRate, kMostRate, value));
  // Each of these two replaces the other.
  if (key == "clients") std::tie(clients, rate) = std::pair(count_up_to(kMostClients), 0.0);
  if (key == "rate") std::tie(clients, rate) = std::pair(0U, number);
  if (key == "requests") requests_file = value;
  if (key == "prompt_tokens") prompt_tokens = count_up_to(kMostTokens);
  if (key == "output_tokens") output_tokens = count_up_to(kMostTokens);
  if (key == "request_count") request_count = count_up_to(kMostRequests);
  if (key == "served_model") served_model = value;
}

std::vector<std::pair<std::string_view, std::string>> Load::entries() const {
  const auto text_of = [](auto number) { return number > 0 ? fmt::format("{}", number) : ""; };
  const std::array values = {text_of(clients),       text_of(rate),          requests_file, text_of(prompt_tokens),
                             text_of(output_tokens), text_of(request_count), served_model};
  std::vector<std::pair<std::string_view, std::string>> given;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].empty()) given.emplace_back(kLoadKeys[i], values[i]);
  }
  return given;
}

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
