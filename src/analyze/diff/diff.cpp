#include "analyze/diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analyze/diff/headline.h"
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

Columns change_columns(const char* header_of_interval = "95% from") {
  return {{"a_ns", "A", Unit::kTime, 3},
          {"b_ns", "B", Unit::kTime, 3},
          {"change_ns", "B - A", Unit::kTimeChange, 1},
          {"change", "change", Unit::kChange},
          {"change_low", header_of_interval, Unit::kChange, 2},
          {"change_high", "to", Unit::kChange, 2},
          {"change_low_ns", "", Unit::kTimeChange, Column::kDataOnly},
          {"change_high_ns", "", Unit::kTimeChange, Column::kDataOnly},
          {"verdict", "verdict", Unit::kText}};
}

Cells change_cells(const Difference& change) {
  base::Interval interval = change.interval();
  // The other side's time is exactly none, so the sign is certain.
  if (change.is_on_one_side && !interval.excludes_zero()) (interval.value > 0 ? interval.low : interval.high) = 0;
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

void add_notes_on_side(const char* letter, const DiffSide& side, std::vector<Note> notes, Report& report) {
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

void judge(const Difference& total, const DiffOptions& options, Diff& diff) {
  if (!options.fail_above || total.interval().low <= 0 || total.interval().value <= *options.fail_above * total.a.value)
    return;
  diff.failed = true;
  diff.report.notes.push_back(
      {"threshold", fmt::format("Failed: {} is more than {} slower.", total.name, format_share(*options.fail_above))});
}

// `within noise` is no pass where the noise is other programs' doing.
void judge_disturbed(const Difference& total, const Sample& a, const Sample& b, const DiffOptions& options,
                     Diff& diff) {
  const auto had_rivals = [](const Sample& side) { return std::ranges::any_of(side.runs, &RunSample::had_rivals); };
  if (!options.fail_above || total.is_beyond_noise() || !(had_rivals(a) || had_rivals(b)) ||
      total.interval().high <= *options.fail_above * total.a.value)
    return;
  diff.is_too_noisy = true;
  diff.report.notes.push_back(
      {"too-noisy", fmt::format("These runs are too disturbed to tell whether {} is more than {} slower.", total.name,
                                format_share(*options.fail_above))});
}

// Both tables of a diff, still without rows.
struct DiffTables {
  Table phases;
  Table rows;
};

DiffTables empty_tables(const std::string& unit, const std::string& key) {
  constexpr size_t kRowsOnScreen = 14;
  DiffTables tables{
      {"phases",
       "Time per " + unit,
       Columns{{"name", "phase"}, {"test", "test"}, {"depth", "depth", Unit::kText, 4}} + change_columns(),
       {},
       {}},
      {"rows",
       fmt::format("Changes per {} by {}, largest first", unit, key),
       Columns{{"phase", "phase"}, {"test", "test"}, {"name", key}} + change_columns("from") +
           Columns{{"contribution", "", Unit::kChange, Column::kDataOnly},
                   {"against_rest", "vs other ops", Unit::kChange, 3},
                   {"detail", "A → B", Unit::kText, key == "kernel" || key == "shape" ? 1 : 4}},
       {},
       {},
       kRowsOnScreen}};
  tables.phases.names_dropped_columns = tables.rows.names_dropped_columns = true;
  return tables;
}

constexpr size_t kWeightsOnScreen = 6;

// Each with its change as a share of its phase.
using RankedRows = std::vector<std::pair<double, Cells>>;

void add_ranked(const Cells& which, const Difference& phase, const std::vector<Difference>& changes,
                RankedRows& ranked) {
  for (const Difference& change : changes) {
    const double contribution = change.by_ns() / std::max(phase.a.value, 1.0);
    ranked.emplace_back(std::abs(contribution),
                        which + Cells{change.name} + change_cells(change) +
                            Cells{contribution, change.against_rest ? Cell(change.against_rest->value) : Cell(),
                                  text_or_unknown(change.detail)});
  }
}

void fill(RankedRows ranked, Table& table) {
  std::ranges::stable_sort(ranked, std::greater(), &RankedRows::value_type::first);
  for (auto& [contribution, cells] : ranked) table.rows.push_back(std::move(cells));
  const auto stands_out = [&](const Cells& row) {
    return table.get<std::string>(row, "verdict").value_or("").ends_with("than the rest");
  };
  if (std::ranges::none_of(table.rows | std::views::take(table.rows_on_screen), stands_out)) return;
  table.notes.emplace_back(
      "A verdict that ends in `than the rest` compares an op's change with that of the other ops. If all ops slowed, "
      "the one that slowed least is `faster than the rest`.");
}

// A row by weight is named after its op and then its weight. The other rows are the same as by op.
std::vector<Difference> changed_weights(const Sample& a, const Sample& b) {
  std::vector<Difference> changes = changes_by_row(a, b);
  std::erase_if(changes, [](const Difference& it) {
    const size_t space = it.name.find(' ');
    return space == std::string::npos || it.name.starts_with('(') || it.name[space + 1] == '(' ||
           !(it.is_beyond_noise() || it.stands_out());
  });
  return changes;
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
    refuse_to_judge_gaps();
    if (std::ranges::all_of(sides_, has_values)) return std::vector(options_.keys.size(), by_values());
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
    report.heading = std::vector<std::string>{"opscope diff"} + describe_sides(*sides_[0], *sides_[1]);
    add_notes_on_side("A", *sides_[0], notes[0], report);
    add_notes_on_side("B", *sides_[1], notes[1], report);
    return report;
  }

  void add_note_on_single_runs(Report& report) const {
    if (sides_[0]->size() > 1 && sides_[1]->size() > 1) return;
    report.notes.push_back(
        {"single-run",
         "One run a side cannot show how much runs differ by chance, so the intervals are a cautious guess. To "
         "measure it, give several captures with --vs, or use --run 5."});
  }

  // Times mean little in runs with --numerics, so only their values are compared.
  Diff by_values() const {
    if (inputs_.size() > 2)
      throw base::usage_error("captures with --numerics are compared by their values: give one a side");
    const Profile& a = inputs_[0]->outline;
    const Profile& b = inputs_[1]->outline;
    Report head = heading_with({notes_on_run(a), notes_on_run(b)});
    std::erase_if(head.notes, [](const Note& note) { return note.id == "experiment"; });
    auto [values, largest_difference] =
        divergence_report(a.catalog, b.catalog, inputs_[0]->run.filter,
                          std::min(options_.tolerance, options_.fail_above.value_or(INFINITY)));
    const bool failed = options_.fail_above && largest_difference > *options_.fail_above;
    if (failed)
      values.notes.push_back(
          {"threshold", fmt::format("Failed: a tensor differs by more than {}.", format_share(*options_.fail_above))});
    values.summary.insert(values.summary.end(), {{"fail_above", cell_of(options_.fail_above)}, {"failed", failed}});
    values.heading = head.heading + values.heading;
    values.notes = head.notes + values.notes;
    values.tables.push_back(setup_differences(a, b));
    if (options_.top) keep_top(values, *options_.top);
    return {values, failed};
  }

  std::vector<Diff> by_steps() const {
    std::vector<Note> pairing_notes;
    const std::vector<Pairing> pairings = pair_stages(inputs_, pairing_notes);
    if (pairings.empty()) throw nothing_in_common(pairing_notes);
    std::vector<std::string> keys = options_.keys;
    if (std::ranges::count(keys, "op") > 0 && std::ranges::count(keys, "weight") == 0) keys.emplace_back("weight");
    const SideSamples a = take_samples(*sides_[0], 0, pairings, keys);
    const SideSamples b = take_samples(*sides_[1], sides_[0]->size(), pairings, keys);
    Report head = heading_with({a.notes, b.notes});
    head.notes = head.notes + pairing_notes;
    add_note_on_single_runs(head);
    std::vector<Diff> diffs(options_.keys.size(), {head});
    for (size_t i = 0; i < diffs.size(); ++i) add_pairings(pairings, a, b, options_.keys[i], diffs[i]);
    return diffs;
  }

  void add_pairings(const std::vector<Pairing>& pairings, const SideSamples& side_a, const SideSamples& side_b,
                    const std::string& key, Diff& diff) const {
    const std::vector<Sample>& a = side_a.by_key.at(key);
    const std::vector<Sample>& b = side_b.by_key.at(key);
    const std::string unit = unit_of(inputs_[0]->outline);
    auto [phases, rows] = empty_tables(unit, key);
    RankedRows ranked;
    RankedRows ranked_weights;
    for (size_t index = 0; index < pairings.size(); ++index) {
      const Pairing& pairing = pairings[index];
      const Difference total{pairing.name(), a[index].estimate_total(b[index]), b[index].estimate_total(a[index]), ""};
      const Cells which = {pairing.phase.name(), text_or_unknown(pairing.test)};
      phases.rows.push_back(which + Cells{text_or_unknown(pairing.depths)} + change_cells(total));
      const std::vector<Difference> changes = changes_by_row(a[index], b[index]);
      const std::vector<Difference> weights =
          key == "op" ? changed_weights(side_a.by_key.at("weight")[index], side_b.by_key.at("weight")[index])
                      : std::vector<Difference>();
      add_ranked(which, total, changes, ranked);
      add_ranked(which, total, weights, ranked_weights);
      if (const auto found = sum_up(total, changes, weights, unit)) diff.report.findings.push_back(*found);
      judge(total, options_, diff);
      judge_disturbed(total, a[index], b[index], options_, diff);
    }
    for (const Difference& change : changes_per_request(*sides_[0], *sides_[1])) {
      phases.columns[1].header = "counted";
      phases.rows.push_back(Cells{change.name, change.detail, {}} + change_cells(change));
      const Difference named{fmt::format("{} ({})", change.name, change.detail), change.a, change.b, ""};
      if (const auto found = sum_up(named, {}, {}, unit)) diff.report.findings.push_back(*found);
      judge(named, options_, diff);
    }
    if (ranked.empty() && inputs_[0]->run.filter.picks_rows())
      throw base::usage_error("nothing in these captures matches the filters");
    Table weights = empty_tables(unit, "weight").rows;
    weights.key = "weights";
    weights.title = "Weights whose time changed";
    weights.rows_on_screen = kWeightsOnScreen;
    fill(std::move(ranked), rows);
    fill(std::move(ranked_weights), weights);
    diff.report.tables = {phases, rows, weights};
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
    for (const Difference& row : changes.rows) whole_ns += row.a.value;
    for (const Difference& row : changes.rows) {
      rows.rows.push_back(Cells{{}, {}, row.name} + change_cells(row) +
                          Cells{ratio(row.interval().value, whole_ns), {}, text_or_unknown(row.detail)});
    }
    for (const Difference& phase : changes.phases) {
      phases.rows.push_back(Cells{phase.name, phase.detail, {}} + change_cells(phase));
      if (const auto found =
              sum_up(phase, phase.detail == "file" ? changes.rows : std::vector<Difference>(), {}, phase.detail))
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
