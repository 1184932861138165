#include "analyze/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analyze/diff/matching.h"
#include "analyze/diff/pairing.h"
#include "analyze/statistics.h"
#include "analyze/summary.h"
#include "analyze/tables/tables.h"
#include "analyze/units.h"

namespace opscope::analyze {
namespace {

// Fresh processes differ by about this much, through where their memory and threads happen to lie. One run cannot
// show it, since all its tokens share those accidents.
constexpr double kAssumedRunNoise = 0.03;
constexpr double kAssumedLoneStepNoise = 0.1;
constexpr double kAssumedDegreesOfFreedom = 30;
constexpr double kLeastStandingOut = 0.04;

// One side of one pairing.
struct Sample {
  std::vector<Measures> runs;
  std::vector<double> totals_ns;  // per token
  double relative_noise = 0;      // for a single run

  Estimate estimate(const std::vector<double>& values) const {
    if (values.size() > 1) return estimate_mean(values);
    return {values[0], std::pow(values[0] * relative_noise, 2), kAssumedDegreesOfFreedom};
  }
  std::set<Label> labels() const {
    std::set<Label> all;
    for (const Measures& run : runs) {
      for (const auto& [label, measure] : run) all.insert(label);
    }
    return all;
  }
};

double noise_of_one_run(const Profile& profile) {
  std::vector<double> per_token_ns;
  for (const Stage& stage : profile.stages) {
    for (const uint32_t index : stage.steps) {
      const Step& step = profile.timeline.steps[index];
      per_token_ns.push_back(static_cast<double>(step.duration_ns()) /
                             static_cast<double>(std::max<int64_t>(step.tokens.value_or(1), 1)));
    }
  }
  if (per_token_ns.size() < 2) return kAssumedLoneStepNoise;
  const Estimate own = estimate_mean(per_token_ns);
  return std::hypot(kAssumedRunNoise, std::sqrt(own.variance) / std::max(own.value, 1.0));
}

Sample take_sample(const DiffSide& side, std::span<const Filter> filters, std::string_view key) {
  Sample sample;
  for (size_t i = 0; i < side.size(); ++i) {
    const Profile profile(side[i].trace, side[i].timeline, filters[i]);
    double tokens = 0;
    for (const Stage& stage : profile.stages) tokens += stage.units();
    double rows_ns = 0;
    for (const auto& [label, measure] : sample.runs.emplace_back(measure(profile, key)))
      rows_ns += measure.ns_per_token;
    sample.totals_ns.push_back(profile.filter.picks_rows() ? rows_ns : profile.rows_ns / std::max(tokens, 1.0));
    sample.relative_noise = noise_of_one_run(profile);
  }
  return sample;
}

struct Change {
  std::string name;
  Estimate a;
  Estimate b;
  std::string detail;
  std::optional<Interval> against_rest = {};  // as a fraction, with each run's overall speed divided out

  bool stands_out() const {
    return against_rest && against_rest->excludes_zero() && std::abs(against_rest->value) >= kLeastStandingOut;
  }
  Interval interval() const { return difference(a, b); }
  std::string verdict() const {
    if (interval().excludes_zero()) return interval().value > 0 ? "slower" : "faster";
    if (stands_out()) return against_rest->value > 0 ? "slower than the rest" : "faster than the rest";
    return "within noise";
  }
};

using RowValues = std::array<std::vector<double>, 2>;  // by side, then run

// Most noise speeds up or slows down all of a run's ops alike. This is that factor for each run: the median, over the
// larger rows, of a row's time against its usual. Empty if there are too few rows or runs to tell.
RowValues speeds_of_runs(const std::vector<RowValues>& rows, double total_ns) {
  std::array<std::vector<std::vector<double>>, 2> ratios;
  for (const RowValues& row : rows) {
    const double usual_ns = median(row[0] + row[1]);
    if (usual_ns < 0.02 * total_ns || std::ranges::min(row[0] + row[1]) <= 0) continue;
    for (size_t side = 0; side < 2; ++side) {
      ratios[side].resize(row[side].size());
      for (size_t run = 0; run < row[side].size(); ++run) ratios[side][run].push_back(row[side][run] / usual_ns);
    }
  }
  RowValues speeds;
  if (ratios[0].size() < 3 || ratios[1].size() < 3 || ratios[0][0].size() < 4) return speeds;
  for (size_t side = 0; side < 2; ++side)
    std::ranges::transform(ratios[side], std::back_inserter(speeds[side]), median);
  return speeds;
}

std::optional<Interval> change_against_rest(RowValues row, const RowValues& speeds) {
  if (speeds[0].empty()) return std::nullopt;
  for (size_t side = 0; side < 2; ++side)
    std::ranges::transform(row[side], speeds[side], row[side].begin(), std::divides());
  const Estimate a = estimate_mean(row[0]);
  const Interval change = difference(a, estimate_mean(row[1]));
  return a.value > 0 ? std::optional(Interval{change.value / a.value, change.low / a.value, change.high / a.value})
                     : std::nullopt;
}

std::vector<Change> changes_by_row(const Sample& a, const Sample& b) {
  const std::map<Label, std::string> names = match_labels(a.labels(), b.labels());
  struct Side {
    std::vector<double> values;
    std::set<std::string> details;
  };
  std::map<std::string, std::array<Side, 2>> rows;
  for (const auto& [label, name] : names)
    rows[name] = {Side{std::vector<double>(a.runs.size()), {}}, Side{std::vector<double>(b.runs.size()), {}}};
  for (size_t side = 0; side < 2; ++side) {
    const std::vector<Measures>& runs = (side == 0 ? a : b).runs;
    for (size_t run = 0; run < runs.size(); ++run) {
      for (const auto& [label, measure] : runs[run]) {
        Side& row = rows[names.at(label)][side];
        row.values[run] += measure.ns_per_token;
        row.details.insert(measure.details.begin(), measure.details.end());
      }
    }
  }
  std::vector<RowValues> values;
  for (const auto& [name, sides] : rows) values.push_back({sides[0].values, sides[1].values});
  const RowValues speeds = speeds_of_runs(values, mean(a.totals_ns));
  std::vector<Change> changes;
  for (const auto& [name, sides] : rows) {
    const auto show = [](const Side& side) {
      return side.details.empty() ? "none" : fmt::format("{}", fmt::join(side.details, ", "));
    };
    const std::string detail = sides[0].details == sides[1].details ? "" : show(sides[0]) + " → " + show(sides[1]);
    changes.push_back({name, a.estimate(sides[0].values), b.estimate(sides[1].values), detail,
                       change_against_rest(values[changes.size()], speeds)});
  }
  std::ranges::stable_sort(changes, std::greater(),
                           [](const Change& change) { return std::abs(change.interval().value); });
  return changes;
}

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
  const Interval interval = change.interval();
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
std::optional<Finding> sum_up(const Change& phase, const std::vector<Change>& rows) {
  const Interval total = phase.interval();
  std::vector<std::string> causes;
  for (const Change& row : rows) {
    const Interval moved = row.interval();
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
    return Finding{"op-changed",
                   fmt::format("As a whole, {} is within noise, but these changed per token: {}.", phase.name, listed),
                   "", 0};
  return Finding{
      phase.verdict(),
      fmt::format("In B, {} takes {} {} per token{}.", phase.name, format_share(std::abs(total.value) / phase.a.value),
                  total.value > 0 ? "more time" : "less time", causes.empty() ? "" : ", mainly through " + listed),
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
  }
}

}  // namespace

Diff make_diff(const DiffSide& a, const DiffSide& b, const DiffOptions& options) {
  Diff diff;
  Report& report = diff.report;
  report.heading = {"opscope diff"};
  describe_side("A", a, report);
  describe_side("B", b, report);
  std::vector<const DiffInput*> inputs;
  for (const DiffSide* side : {&a, &b}) {
    for (const DiffInput& input : *side) inputs.push_back(&input);
  }
  const std::vector<Pairing> pairings = pair_stages(inputs, options.filter, report.notes);
  if (pairings.empty())
    throw std::runtime_error("the captures have no phase in common; `opscope report` lists each one's");
  if (a.size() == 1 || b.size() == 1) {
    report.notes.push_back(
        {"single-run",
         "One run a side cannot show how much runs differ by chance, so the intervals assume 3% for that. To "
         "measure it, give several captures with --vs, or use --run 5."});
  }

  const Columns identity = {{"phase", "phase"}, {"test", "test"}};
  Table phases{"phases",
               "Time per token",
               Columns{{"name", "phase"}, {"test", "test"}, {"depth", "depth", Unit::kText, 4}} + change_columns(),
               {},
               {}};
  Table rows{"rows",
             fmt::format("Changes per token by {}, largest first", options.by),
             identity + Columns{{"name", options.by}} + change_columns() +
                 Columns{{"contribution", "", Unit::kChange, Column::kDataOnly},
                         {"against_rest", "vs rest", Unit::kChange, 3},
                         {"detail", "A → B", Unit::kText, options.by == "kernel" || options.by == "shape" ? 1 : 4}},
             {},
             {},
             14};
  std::vector<std::pair<double, Cells>> ranked;
  for (const Pairing& pairing : pairings) {
    const Sample of_a = take_sample(a, std::span(pairing.filters).first(a.size()), options.by);
    const Sample of_b = take_sample(b, std::span(pairing.filters).subspan(a.size()), options.by);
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
    if (const auto found = sum_up(total, changes)) report.findings.push_back(*found);
    if (options.fail_above && total.interval().low > 0 &&
        total.interval().value > *options.fail_above * total.a.value) {
      diff.failed = true;
      report.notes.push_back({"threshold", fmt::format("Failed: {} is more than {} slower.", total.name,
                                                       format_share(*options.fail_above))});
    }
  }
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
  report.main_table = "rows";
  if (options.top) keep_top(report, *options.top);
  return diff;
}

}  // namespace opscope::analyze
