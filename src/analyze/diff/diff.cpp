#include "analyze/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analyze/diff/changes.h"
#include "analyze/diff/pairing.h"
#include "analyze/diff/totals.h"
#include "analyze/experiments/experiments.h"
#include "analyze/lost_timings.h"
#include "analyze/notes.h"
#include "analyze/profile/has.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"
#include "base/error.h"
#include "base/statistics.h"
#include "table/units.h"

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

void describe_side(const char* letter, const DiffSide& side, std::vector<Note> notes, Report& report) {
  const std::string more = side.size() > 1 ? fmt::format(" ({} runs)", side.size()) : "";
  report.heading.push_back(fmt::format("{}: {}{}", letter, side.front().run.name, more));
  for (const DiffInput& input : side) {
    for (const model::Caveat& warning : input.outline.catalog.run.caveats_of(model::Caveat::Kind::kWarning))
      notes.push_back({warning.id, warning.text});
  }
  for (const Note& note : notes) {
    const std::string text = fmt::format("{}: {}", letter, note.text);
    if (std::ranges::count(report.notes, text, &Note::text) == 0) report.notes.push_back({note.id, text});
  }
}

std::string unit_of(const Profile& profile) {
  if (has::only_runtime_events(profile)) return "graph";
  return !has::steps(profile) || profile.survey.has_tokens ? "token" : "step";
}

void judge(const Change& total, const DiffOptions& options, Diff& diff) {
  if (!options.fail_above || total.interval().low <= 0 || total.interval().value <= *options.fail_above * total.a.value)
    return;
  diff.failed = true;
  diff.report.notes.push_back(
      {"threshold", fmt::format("Failed: {} is more than {} slower.", total.name, format_share(*options.fail_above))});
}

// Both tables of a diff, still without rows.
struct DiffTables {
  Table phases;
  Table rows;
};

DiffTables empty_tables(const std::string& unit, const std::string& key) {
  constexpr size_t kRowsOnScreen = 14;
  return {{"phases",
           "Time per " + unit,
           Columns{{"name", "phase"}, {"test", "test"}, {"depth", "depth", Unit::kText, 4}} + change_columns(),
           {},
           {}},
          {"rows",
           fmt::format("Changes per {} by {}, largest first", unit, key),
           Columns{{"phase", "phase"}, {"test", "test"}, {"name", key}} + change_columns() +
               Columns{{"contribution", "", Unit::kChange, Column::kDataOnly},
                       {"against_rest", "vs rest", Unit::kChange, 3},
                       {"detail", "A → B", Unit::kText, key == "kernel" || key == "shape" ? 1 : 4}},
           {},
           {},
           kRowsOnScreen}};
}

class Differ {
 public:
  Differ(const DiffSide& a, const DiffSide& b, const DiffOptions& options) : sides_{&a, &b}, options_(options) {
    for (const DiffSide* side : sides_) {
      for (const DiffInput& input : *side) inputs_.push_back(&input);
    }
  }

  std::vector<Diff> run() const {
    const auto has_values = [](const DiffSide* side) {
      return side->front().outline.catalog.run.experiments.contains("numerics");
    };
    if (std::ranges::all_of(sides_, has_values)) return std::vector(options_.keys.size(), by_values());
    refuse_to_judge_gaps();
    const auto has_steps = [](const DiffInput* input) { return has::steps(input->outline); };
    std::vector<Diff> diffs = std::ranges::all_of(inputs_, has_steps) ? by_steps() : by_totals();
    for (Diff& diff : diffs) {
      std::ranges::stable_sort(diff.report.findings, std::greater(), &Finding::cost_ns);
      add_summary_and_setup(diff);
    }
    return diffs;
  }

 private:
  using NotesOfSides = std::array<std::vector<Note>, 2>;

  // A diff leaves out what is unknown or lost, but a threshold would then pass on it.
  void refuse_to_judge_gaps() const {
    for (const DiffInput* input : inputs_) {
      if (options_.fail_above && std::ranges::any_of(input->outline.stages, &Stage::has_unknown_tokens))
        throw base::usage_error(input->run.name +
                                " does not say how much of each draft was accepted, so --fail-above cannot judge it. "
                                "Record it again with this version of opscope");
      if (const std::string loss = lost_timings(input->outline.catalog.run); options_.fail_above && !loss.empty())
        throw base::usage_error(fmt::format("--fail-above cannot judge {}: {}", input->run.name, loss));
    }
  }

  Report heading_with(const NotesOfSides& notes) const {
    Report report;
    report.heading = {"opscope diff"};
    describe_side("A", *sides_[0], notes[0], report);
    describe_side("B", *sides_[1], notes[1], report);
    return report;
  }

  void add_note_on_single_runs(Report& report) const {
    if (sides_[0]->size() > 1 && sides_[1]->size() > 1) return;
    report.notes.push_back(
        {"single-run",
         "One run a side cannot show how much runs differ by chance, so the intervals assume 3% for that. To "
         "measure it, give several captures with --vs, or use --run 5."});
  }

  // Times mean little in runs with --numerics, so only their values are compared.
  Diff by_values() const {
    if (inputs_.size() > 2 || options_.fail_above)
      throw base::usage_error(
          "captures with --numerics are compared by their values: give one a side, and no --fail-above");
    const Profile& a = inputs_[0]->outline;
    const Profile& b = inputs_[1]->outline;
    Report head = heading_with({notes_on_run(a), notes_on_run(b)});
    std::erase_if(head.notes, [](const Note& note) { return note.id == "experiment"; });
    Report values = divergence_report(a.catalog, b.catalog, options_.tolerance);
    values.heading = head.heading + values.heading;
    values.notes = head.notes + values.notes;
    values.tables.push_back(setup_differences(a, b));
    if (options_.top) keep_top(values, *options_.top);
    return {values};
  }

  std::vector<Diff> by_steps() const {
    std::vector<Note> pairing_notes;
    const std::vector<Pairing> pairings = pair_stages(inputs_, pairing_notes);
    if (pairings.empty()) throw nothing_in_common(pairing_notes);
    const SideSamples a = take_samples(*sides_[0], 0, pairings, options_.keys);
    const SideSamples b = take_samples(*sides_[1], sides_[0]->size(), pairings, options_.keys);
    Report head = heading_with({a.notes, b.notes});
    head.notes = head.notes + pairing_notes;
    add_note_on_single_runs(head);
    std::vector<Diff> diffs(options_.keys.size(), {head});
    for (size_t i = 0; i < diffs.size(); ++i) {
      const std::string& key = options_.keys[i];
      add_pairings(pairings, a.by_key.at(key), b.by_key.at(key), key, diffs[i]);
    }
    return diffs;
  }

  void add_pairings(const std::vector<Pairing>& pairings, const std::vector<Sample>& a, const std::vector<Sample>& b,
                    const std::string& key, Diff& diff) const {
    const std::string unit = unit_of(inputs_[0]->outline);
    auto [phases, rows] = empty_tables(unit, key);
    std::vector<std::pair<double, Cells>> ranked;
    for (size_t index = 0; index < pairings.size(); ++index) {
      const Pairing& pairing = pairings[index];
      const Change total{pairing.name(), a[index].estimate(a[index].totals_ns), b[index].estimate(b[index].totals_ns),
                         ""};
      const Cells which = {pairing.phase.name(), text_or_unknown(pairing.test)};
      phases.rows.push_back(which + Cells{text_or_unknown(pairing.depths)} + change_cells(total));
      const std::vector<Change> changes = changes_by_row(a[index], b[index]);
      for (const Change& change : changes) {
        const double contribution = change.interval().value / std::max(total.a.value, 1.0);
        ranked.emplace_back(std::abs(contribution),
                            which + Cells{change.name} + change_cells(change) +
                                Cells{contribution, change.against_rest ? Cell(change.against_rest->value) : Cell(),
                                      text_or_unknown(change.detail)});
      }
      if (const auto found = sum_up(total, changes, unit)) diff.report.findings.push_back(*found);
      judge(total, options_, diff);
    }
    for (const Change& change : changes_per_request(*sides_[0], *sides_[1])) {
      phases.rows.push_back(Cells{change.name, change.detail, {}} + change_cells(change));
      const Change named{fmt::format("{} ({})", change.name, change.detail), change.a, change.b, ""};
      if (const auto found = sum_up(named, {}, unit)) diff.report.findings.push_back(*found);
      judge(named, options_, diff);
    }
    if (ranked.empty() && inputs_[0]->run.filter.picks_rows())
      throw base::usage_error("nothing in these captures matches the filters");
    std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Cells>::first);
    for (auto& [contribution, cells] : ranked) rows.rows.push_back(std::move(cells));
    diff.report.tables = {phases, rows};
    diff.report.main_table = "rows";
  }

  std::vector<Diff> by_totals() const {
    ProfilesOfSides profiles;
    NotesOfSides notes;
    Wanted wanted;
    for (const std::string& key : options_.keys) wanted.add(grouping_named(key).wanted);
    for (size_t side = 0; side < 2; ++side) {
      for (const DiffInput& input : *sides_[side]) {
        if (!input.outline.catalog.stacks.empty() && !input.outline.catalog.ns_per_weight)
          throw base::usage_error(input.run.name + " holds stacks of no known unit; give it, as in --weight 1us");
        notes[side] = notes[side] + notes_on_run(profiles[side].emplace_back(input.run.sum_up(wanted)));
      }
    }
    Report head = heading_with(notes);
    add_note_on_single_runs(head);
    std::vector<Diff> diffs(options_.keys.size(), {head});
    for (size_t i = 0; i < diffs.size(); ++i)
      add_totals(compare_totals(profiles, options_.keys[i]), options_.keys[i], diffs[i]);
    return diffs;
  }

  // For files with no steps, the rows are totals and belong to no one phase.
  void add_totals(const TotalChanges& changes, const std::string& key, Diff& diff) const {
    if (changes.phases.empty() && changes.rows.empty()) throw nothing_in_common(changes.notes);
    auto [phases, rows] = empty_tables("", key);
    phases.title = "Time by phase";
    phases.columns[1] = {"per", "per"};
    rows.title = fmt::format("Changes in total time by {}, largest first", key);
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
      judge(phase, options_, diff);
    }
    diff.report.notes = diff.report.notes + changes.notes;
    diff.report.tables = {phases, rows};
    diff.report.main_table = rows.rows.empty() ? "phases" : "rows";
  }

  void add_summary_and_setup(Diff& diff) const {
    const auto is_complete = [](const DiffInput* input) { return input->outline.catalog.run.why_incomplete.empty(); };
    diff.report.summary = {{"a_runs", whole(sides_[0]->size())},
                           {"b_runs", whole(sides_[1]->size())},
                           {"complete", std::ranges::all_of(inputs_, is_complete)},
                           {"fail_above", options_.fail_above ? Cell(*options_.fail_above) : Cell()},
                           {"failed", diff.failed}};
    diff.report.tables.push_back(setup_differences(sides_[0]->front().outline, sides_[1]->front().outline));
    if (options_.top) keep_top(diff.report, *options_.top);
  }

  static base::Error nothing_in_common(const std::vector<Note>& notes) {
    const auto unpaired = std::ranges::find(notes, "unpaired", &Note::id);
    return base::usage_error("the captures have no phase in common, or no test of llama-bench. " +
                             (unpaired == notes.end() ? "" : unpaired->text + " ") +
                             "`opscope report` lists each one's, and --phase or --context picks among them");
  }

  std::array<const DiffSide*, 2> sides_;
  std::vector<const DiffInput*> inputs_;  // A's, then B's
  const DiffOptions& options_;
};

}  // namespace

std::vector<Diff> make_diffs(const DiffSide& a, const DiffSide& b, const DiffOptions& options) {
  return Differ(a, b, options).run();
}

}  // namespace opscope::analyze
