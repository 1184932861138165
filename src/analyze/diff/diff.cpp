#include "analyze/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analyze/declared/sums.h"
#include "analyze/diff/changes.h"
#include "analyze/diff/pairing.h"
#include "analyze/diff/totals.h"
#include "analyze/experiments/experiments.h"
#include "analyze/summary.h"
#include "analyze/tables/tables.h"
#include "analyze/units.h"
#include "base/error.h"
#include "base/statistics.h"

namespace opscope::analyze {
namespace {

Columns change_columns() {
  return {{"a_ns", "A", Unit::kTime, 3},
          {"b_ns", "B", Unit::kTime, 3},
          {"change_ns", "by", Unit::kTimeChange, 1},
          {"change", "change", Unit::kChange},
          {"change_low", "95% from", Unit::kChange, 2},
          {"change_high", "to", Unit::kChange, 2},
          {"change_low_ns", "", Unit::kTimeChange, Column::kDataOnly},
          {"change_high_ns", "", Unit::kTimeChange, Column::kDataOnly},
          {"verdict", "verdict", Unit::kText, 1}};
}

Cells change_cells(const Change& change) {
  base::Interval interval = change.interval();
  interval.low = std::max(interval.low, -change.a.value);
  return {whole(change.a.value),
          whole(change.b.value),
          whole(interval.value),
          ratio(interval.value, change.a.value),
          ratio(interval.low, change.a.value),
          ratio(interval.high, change.a.value),
          whole(interval.low),
          whole(interval.high),
          change.verdict()};
}

// Names the rows that moved the same way as their phase, or else any that clearly moved.
std::optional<Finding> sum_up(const Change& phase, const std::vector<Change>& rows, const std::string& unit) {
  const base::Interval total = phase.interval();
  std::vector<std::string> causes;
  for (const Change& row : rows) {
    const base::Interval moved = row.interval();
    const bool matters = (!total.excludes_zero() && row.stands_out() && row.a.value >= 0.02 * phase.a.value) ||
                         std::abs(moved.value) >= std::max(0.15 * std::abs(total.value), 0.005 * phase.a.value);
    if (causes.size() == 3 || !(moved.excludes_zero() || row.stands_out()) || !matters ||
        (total.excludes_zero() && moved.value * total.value < 0))
      continue;
    causes.push_back(moved.excludes_zero()
                         ? fmt::format("{} ({}{})", row.name, moved.value > 0 ? "+" : "", format_time(moved.value))
                         : fmt::format("{} ({:+.1f}% against the rest)", row.name, 100 * row.against_rest->value));
  }
  if ((!total.excludes_zero() && causes.empty()) || phase.a.value <= 0) return std::nullopt;
  const std::string listed = fmt::format("{}", fmt::join(causes, ", "));
  if (!total.excludes_zero())
    return Finding{
        "op-changed",
        fmt::format("As a whole, {} is within noise, but these changed per {}: {}.", phase.name, unit, listed), "", 0};
  return Finding{
      phase.verdict(),
      fmt::format("In B, {} takes {} {} per {}{}.", phase.name, format_share(std::abs(total.value) / phase.a.value),
                  total.value > 0 ? "more time" : "less time", unit,
                  causes.empty() ? "" : ", mainly through " + listed),
      "", std::llround(std::abs(total.value))};
}

void describe_side(const char* letter, const DiffSide& side, Report& report) {
  const std::string more = side.size() > 1 ? fmt::format(" ({} runs)", side.size()) : "";
  report.heading.push_back(fmt::format("{}: {}{}", letter, side.front().name, more));
  for (const DiffInput& input : side) {
    for (const model::Note& note : notes_on(input.trace)) {
      const std::string text = fmt::format("{}: {}", letter, note.text);
      if (std::ranges::count(report.notes, text, &model::Note::text) == 0) report.notes.push_back({note.id, text});
    }
    for (const model::Warning& warning : input.trace.imported.warnings)
      report.notes.push_back({warning.id, fmt::format("{}: {}", letter, warning.text)});
  }
}

std::string unit_of(const DiffInput& input) {
  if (is_declared_only(input.trace)) return "graph";
  const auto counts_tokens = [](const Step& step) { return step.tokens.has_value(); };
  return has_only_totals(input) || std::ranges::any_of(input.timeline.steps, counts_tokens) ? "token" : "step";
}

void judge(const Change& total, const DiffOptions& options, Diff& diff) {
  if (!options.fail_above || total.interval().low <= 0 || total.interval().value <= *options.fail_above * total.a.value)
    return;
  diff.failed = true;
  diff.report.notes.push_back(
      {"threshold", fmt::format("Failed: {} is more than {} slower.", total.name, format_share(*options.fail_above))});
}

// For files with no steps, the rows are totals and belong to no one phase.
void add_totals(const TotalChanges& changes, const DiffOptions& options, Table& phases, Table& rows, Diff& diff) {
  phases.title = "Time by phase";
  phases.columns[1] = {"per", "per"};
  rows.title = fmt::format("Changes in total time by {}, largest first", options.by);
  double whole_ns = 0;
  for (const Change& row : changes.rows) whole_ns += row.a.value;
  for (const Change& row : changes.rows) {
    rows.rows.push_back(Cells{{}, {}, row.name} + change_cells(row) +
                        Cells{ratio(row.interval().value, whole_ns), {}, text_or_unknown(row.detail)});
  }
  for (const Change& phase : changes.phases) {
    phases.rows.push_back(Cells{phase.name, phase.detail, {}} + change_cells(phase));
    if (const auto found = sum_up(phase, phase.detail == "file" ? changes.rows : std::vector<Change>(), phase.detail))
      diff.report.findings.push_back(*found);
    judge(phase, options, diff);
  }
  diff.report.notes.insert(diff.report.notes.end(), changes.notes.begin(), changes.notes.end());
}

// Times mean little in such runs, so only their values are compared.
void compare_values(const DiffSide& a, const DiffSide& b, const DiffOptions& options, Report& report) {
  if (a.size() + b.size() > 2 || options.fail_above)
    throw base::usage_error(
        "captures with --numerics are compared by their values: give one a side, and no --fail-above");
  Report values = divergence_report(a[0].trace, b[0].trace, options);
  values.heading.insert(values.heading.begin(), report.heading.begin(), report.heading.end());
  std::erase_if(report.notes, [](const model::Note& note) { return note.id == "experiment"; });
  values.notes.insert(values.notes.begin(), report.notes.begin(), report.notes.end());
  values.tables.push_back(setup_differences(a[0], b[0]));
  report = std::move(values);
  if (options.top) keep_top(report, *options.top);
}

}  // namespace

Diff make_diff(const DiffSide& a, const DiffSide& b, const DiffOptions& options) {
  Diff diff;
  Report& report = diff.report;
  report.heading = {"opscope diff"};
  describe_side("A", a, report);
  describe_side("B", b, report);
  if (a[0].trace.run.experiments.contains("numerics") && b[0].trace.run.experiments.contains("numerics")) {
    compare_values(a, b, options, report);
    return diff;
  }
  std::vector<const DiffInput*> inputs;
  for (const DiffSide* side : {&a, &b}) {
    for (const DiffInput& input : *side) inputs.push_back(&input);
  }
  const bool by_totals = std::ranges::any_of(inputs, [](const DiffInput* input) { return has_only_totals(*input); });
  const TotalChanges totals = by_totals ? compare_totals(a, b, options) : TotalChanges();
  const std::vector<Pairing> pairings =
      by_totals ? std::vector<Pairing>() : pair_stages(inputs, options.filter, report.notes);
  if (pairings.empty() && totals.phases.empty() && totals.rows.empty()) {
    const auto unpaired = std::ranges::find(report.notes, "unpaired", &model::Note::id);
    throw base::usage_error("the captures have no phase in common, or no test of llama-bench. " +
                            (unpaired == report.notes.end() ? "" : unpaired->text + " ") +
                            "`opscope report` lists each one's, and --phase or --context picks among them");
  }
  if (a.size() == 1 || b.size() == 1) {
    report.notes.push_back(
        {"single-run",
         "One run a side cannot show how much runs differ by chance, so the intervals assume 3% for that. To "
         "measure it, give several captures with --vs, or use --run 5."});
  }

  const std::string unit = unit_of(a.front());
  const Columns identity = {{"phase", "phase"}, {"test", "test"}};
  Table phases{"phases",
               "Time per " + unit,
               Columns{{"name", "phase"}, {"test", "test"}, {"depth", "depth", Unit::kText, 4}} + change_columns(),
               {},
               {}};
  Table rows{"rows",
             fmt::format("Changes per {} by {}, largest first", unit, options.by),
             identity + Columns{{"name", options.by}} + change_columns() +
                 Columns{{"contribution", "", Unit::kChange, Column::kDataOnly},
                         {"against_rest", "vs rest", Unit::kChange, 3},
                         {"detail", "A → B", Unit::kText, options.by == "kernel" || options.by == "shape" ? 1 : 4}},
             {},
             {},
             14};
  std::vector<std::pair<double, Cells>> ranked;
  const std::vector<Sample> samples_of_a = take_samples(a, 0, pairings, options);
  const std::vector<Sample> samples_of_b = take_samples(b, a.size(), pairings, options);
  for (size_t index = 0; index < pairings.size(); ++index) {
    const Pairing& pairing = pairings[index];
    const Sample& of_a = samples_of_a[index];
    const Sample& of_b = samples_of_b[index];
    const Change total{pairing.name(), of_a.estimate(of_a.totals_ns), of_b.estimate(of_b.totals_ns), ""};
    const Cells which = {name_of(pairing.phase), text_or_unknown(pairing.test)};
    phases.rows.push_back(which + Cells{text_or_unknown(pairing.depths)} + change_cells(total));
    const std::vector<Change> changes = changes_by_row(of_a, of_b);
    for (const Change& change : changes) {
      const double contribution = change.interval().value / std::max(total.a.value, 1.0);
      ranked.emplace_back(std::abs(contribution),
                          which + Cells{change.name} + change_cells(change) +
                              Cells{contribution, change.against_rest ? Cell(change.against_rest->value) : Cell(),
                                    text_or_unknown(change.detail)});
    }
    if (const auto found = sum_up(total, changes, unit)) report.findings.push_back(*found);
    judge(total, options, diff);
  }
  if (!by_totals && ranked.empty() && options.filter.picks_rows())
    throw base::usage_error("nothing in these captures matches the filters");
  if (by_totals) add_totals(totals, options, phases, rows, diff);
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Cells>::first);
  for (auto& [contribution, cells] : ranked) rows.rows.push_back(std::move(cells));
  std::ranges::stable_sort(report.findings, std::greater(), &Finding::cost_ns);

  const auto is_complete = [](const DiffInput* input) { return input->trace.run.why_incomplete.empty(); };
  report.summary = {{"a_runs", whole(a.size())},
                    {"b_runs", whole(b.size())},
                    {"complete", std::ranges::all_of(inputs, is_complete)},
                    {"fail_above", options.fail_above ? Cell(*options.fail_above) : Cell()},
                    {"failed", diff.failed}};
  report.tables = {phases, rows, setup_differences(a.front(), b.front())};
  report.main_table = by_totals && rows.rows.empty() ? "phases" : "rows";
  if (options.top) keep_top(report, *options.top);
  return diff;
}

}  // namespace opscope::analyze
