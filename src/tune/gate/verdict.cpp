#include "tune/gate/verdict.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/plural.h"
#include "base/statistics.h"
#include "base/text.h"
#include "table/units.h"

namespace opscope::tune {
namespace {

using flags::Quantity;
using table::Cell;
using table::Column;
using table::Unit;

// Fails by the first run that has such a failure.
Check absence_of(const std::string& name, const std::function<bool(const Failure&)>& is_such,
                 const std::vector<Measurement>& runs) {
  for (const Measurement& run : runs) {
    for (const Failure& failure : run.failures) {
      if (is_such(failure)) return {name, Result::kFail, failure.id, run.name + ": " + failure.text};
    }
  }
  return {name, Result::kPass, "", ""};
}

auto has_id(std::string_view id) {
  return [id](const Failure& failure) { return failure.id == id; };
}

// Nothing if no run can tell, for a reason that another check gives.
std::optional<Check> check_limit(const flags::Limit& limit, const std::vector<Measurement>& runs) {
  Check check{limit.metric, Result::kPass, "", "", limit};
  const Quantity quantity = limit.quantity();
  std::vector<double> values;
  for (const Measurement& run : runs) {
    const std::optional<double> value = run.finished() ? run.value_for(limit) : std::nullopt;
    if (value) values.push_back(*value);
    if (!value && run.failures.empty())
      return Check{limit.metric, Result::kFail, "missing", run.name + ": " + run.why_missing(limit), limit};
  }
  if (values.empty()) return std::nullopt;

  const bool takes_worst = quantity == Quantity::kBytes || quantity == Quantity::kError;
  const double value = !takes_worst       ? base::mean(values)
                       : limit.is_maximum ? std::ranges::max(values)
                                          : std::ranges::min(values);
  const base::Estimate estimate = base::estimate_mean(values);
  const double margin = takes_worst ? 0 : base::student_t(estimate.degrees_of_freedom) * std::sqrt(estimate.variance);
  const double low = std::max(value - margin, takes_worst ? value : 0);
  const double high = value + margin;
  check.value = value;
  if (!takes_worst && values.size() > 1) {
    check.low = low;
    check.high = high;
  }
  if (limit.admits(low) && limit.admits(high)) return check;
  const auto amount = [&](double figure) { return format_amount(figure, quantity); };
  // A few runs that all miss by far have a wide interval, but leave no doubt.
  const bool all_miss_by_far =
      std::ranges::none_of(values, [&](double one) { return limit.admits(limit.is_maximum ? one / 1.5 : one * 1.5); });
  if ((limit.admits(low) || limit.admits(high)) && !all_miss_by_far) {
    check.result = Result::kNoisy;
    check.id = "noisy";
    check.reason = fmt::format("{} is between {} and {}, and so is its limit of {}", limit.metric, amount(low),
                               amount(high), amount(limit.value));
  } else {
    check.result = Result::kFail;
    check.id = "limit";
    check.reason = fmt::format("{} is {}, {} the limit of {}", limit.metric, amount(value),
                               limit.is_maximum ? "over" : "under", amount(limit.value));
  }
  return check;
}

table::Table checks_table(const Verdict& verdict) {
  table::Table table{"checks",
                     "Checks",
                     {{"name", "check"},
                      {"result", "result"},
                      {"value_text", "measured"},
                      {"interval_text", "95% interval", Unit::kText, 1},
                      {"limit_text", "limit"}},
                     {},
                     {}};
  for (const char* key : {"unit", "value", "low", "high", "limit", "id", "reason"})
    table.columns.push_back({key, "", Unit::kText, Column::kDataOnly});
  for (const Check& check : verdict.checks) {
    const Quantity quantity = check.limit ? check.limit->quantity() : Quantity::kError;
    const auto number = [&](std::optional<double> value) {
      if (quantity == Quantity::kTime || quantity == Quantity::kBytes) return table::whole(value);
      return value && std::isfinite(*value) ? Cell(*value) : Cell();
    };
    constexpr std::array kUnits = {"ns", "tokens/s", "bytes", ""};
    table.rows.push_back(
        {check.name, std::string(kResultNames[static_cast<size_t>(check.result)]),
         check.value ? Cell(format_amount(*check.value, quantity)) : Cell(),
         check.low && check.high
             ? Cell(format_amount(*check.low, quantity) + " to " + format_amount(*check.high, quantity))
             : Cell(),
         check.limit
             ? Cell((check.limit->is_maximum ? "at most " : "at least ") + format_amount(check.limit->value, quantity))
             : Cell(),
         table::text_or_unknown(kUnits[static_cast<size_t>(quantity)]), number(check.value), number(check.low),
         number(check.high), check.limit ? number(check.limit->value) : Cell(), table::text_or_unknown(check.id),
         table::text_or_unknown(check.reason)});
  }
  return table;
}

table::Table runs_table(const std::vector<Measurement>& runs, const Verdict& verdict) {
  table::Table table{
      "runs",
      "Runs",
      {{"name", "run"}, {"wall_ns", "wall", Unit::kTime}, {"peak_resident_bytes", "peak memory", Unit::kBytes, 1}},
      {},
      {}};
  std::vector<flags::Limit> limits;
  for (const Check& check : verdict.checks) {
    if (!check.limit || base::is_among(check.name, {"wall", "peak_memory"})) continue;
    const Quantity quantity = limits.emplace_back(*check.limit).quantity();
    const char* suffix = quantity == Quantity::kTime ? "_ns" : quantity == Quantity::kRate ? "_tokens_per_second" : "";
    table.columns.push_back({check.name + suffix, check.name + (quantity == Quantity::kRate ? " tokens/s" : ""),
                             quantity == Quantity::kTime ? Unit::kTime : Unit::kNumber});
  }
  table.columns.push_back({"failures", "failed by"});
  for (const Measurement& run : runs) {
    std::vector<Cell>& row =
        table.rows.emplace_back(std::vector<Cell>{run.name, run.wall_ns ? Cell(*run.wall_ns) : Cell(),
                                                  run.peak_resident_bytes ? Cell(*run.peak_resident_bytes) : Cell()});
    for (const flags::Limit& limit : limits) {
      const std::optional<double> value = run.value_for(limit);
      row.push_back(limit.quantity() == Quantity::kTime ? table::whole(value)
                    : value && std::isfinite(*value)    ? Cell(*value)
                                                        : Cell());
    }
    flags::Words ids;
    for (const Failure& failure : run.failures) ids.push_back(failure.id);
    row.push_back(table::text_or_unknown(fmt::format("{}", fmt::join(ids, ", "))));
  }
  return table;
}

table::Table clients_table(const std::vector<Measurement>& runs) {
  table::Table table{"clients",
                     "What the clients saw",
                     {{"name", "run"},
                      {"requests", "requests", Unit::kCount, 2},
                      {"prompt_tokens", "", Unit::kCount, Column::kDataOnly},
                      {"generated_tokens", "tokens", Unit::kCount, 3},
                      {"tokens_per_second", "tokens/s in all", Unit::kNumber}},
                     {},
                     {}};
  constexpr std::array kLatencies = {std::pair("first_token.p50", "first token: median"),
                                     std::pair("first_token.p95", "p95"), std::pair("token.p50", "later token: median"),
                                     std::pair("token.p95", "p95")};
  for (const auto& [metric, header] : kLatencies) {
    std::string key = std::string(metric) + "_ns";
    std::ranges::replace(key, '.', '_');
    table.columns.push_back({key, header, Unit::kTime});
  }
  for (const Measurement& run : runs) {
    if (!run.load) continue;
    table::Cells& row = table.rows.emplace_back(
        table::Cells{run.name, table::whole(run.load->answers.size()), run.load->sum_of(&Answer::prompt_tokens),
                     run.load->sum_of(&Answer::tokens), run.load->value_of("throughput").value_or(0)});
    for (const auto& [metric, header] : kLatencies) row.push_back(table::whole(run.load->value_of(metric)));
  }
  return table;
}

}  // namespace

std::string format_amount(double value, Quantity quantity) {
  // Three figures would hide the difference between 212.97 s and a limit of 213 s.
  if (quantity == Quantity::kTime)
    return value >= 1e10 ? fmt::format("{:.5g} s", value / 1e9) : table::format_time(value);
  if (quantity == Quantity::kBytes) return table::format_bytes(value);
  return quantity == Quantity::kRate ? table::format_number(value) + " tokens/s" : fmt::format("{:.4g}", value);
}

Verdict judge(const std::vector<Measurement>& runs, const flags::GateSpec& gate) {
  Verdict verdict;
  std::vector<Check>& checks = verdict.checks;
  checks.push_back(absence_of("finished", &Failure::ends_run, runs));
  const bool any_finished = std::ranges::any_of(runs, &Measurement::finished);
  const auto add = [&](const Check& check, bool applies) {
    if (check.result == Result::kFail || (applies && any_finished)) checks.push_back(check);
  };
  add(absence_of("no fallback", has_id("fallback"), runs), !gate.allow_fallback);
  add(absence_of("finite", has_id("not-finite"), runs), !gate.allow_non_finite);
  add(absence_of("output", has_id("output"), runs), !gate.output.empty());
  for (const flags::Limit& limit : gate.limits) {
    if (const std::optional<Check> check = check_limit(limit, runs)) checks.push_back(*check);
  }
  verdict.result = std::ranges::max(checks, {}, &Check::result).result;
  return verdict;
}

table::Report gate_report(const std::string& name, const std::vector<Measurement>& runs, const Verdict& verdict) {
  constexpr std::array kHeadings = {"PASS", "TOO NOISY TO TELL", "FAIL"};
  table::Report report;
  report.heading = {fmt::format("{}{}{}, on {}", name, name.empty() ? "" : ": ",
                                kHeadings[static_cast<size_t>(verdict.result)],
                                base::count_with_noun(runs.size(), "run"))};
  flags::Words reasons;
  const bool output_failed = std::ranges::count(verdict.checks, "output", &Check::id) > 0;
  for (const Check& check : verdict.checks) {
    if (check.result == Result::kPass || (output_failed && check.limit && check.limit->quantity() == Quantity::kError))
      continue;
    reasons.push_back(check.id);
    report.notes.push_back(
        {check.id, check.reason + (check.id == "noisy"      ? ". Try more --runs, or a --cooldown."
                                   : check.id == "fallback" ? ". If that is expected, add --allow-fallback."
                                                            : ".")});
  }
  const auto is_timed = [](const Check& check) {
    return check.value && check.limit &&
           (check.limit->quantity() == Quantity::kTime || check.limit->quantity() == Quantity::kRate);
  };
  if (runs.size() == 1 && std::ranges::any_of(verdict.checks, is_timed))
    report.notes.push_back(
        {"single-run",
         "One run gives no interval, so it is judged as it stands. A rerun may differ by several percent."});
  report.summary = {{"preset", table::text_or_unknown(name)},
                    {"verdict", Cell(std::string(kResultNames[static_cast<size_t>(verdict.result)]))},
                    {"passed", verdict.result == Result::kPass},
                    {"runs", table::whole(runs.size())},
                    {"reasons", reasons}};
  report.tables = {checks_table(verdict), runs_table(runs, verdict)};
  if (table::Table clients = clients_table(runs); !clients.rows.empty()) report.tables.push_back(std::move(clients));
  report.main_table = "checks";
  return report;
}

}  // namespace opscope::tune
