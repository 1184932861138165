#include "analyze/tables/stated_totals.h"

#include <algorithm>

#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"
#include "model/bench_test.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::PhaseRole;
using model::PhaseTotal;

double phases_ns(const model::Catalog& catalog) {
  double total_ns = 0;
  for (const PhaseTotal& phase : catalog.phase_totals)
    total_ns += phase.role == PhaseRole::kPhase ? static_cast<double>(phase.total_ns) : 0;
  return total_ns;
}

// A phase is asked for by its own name, or by that of one around it.
bool is_admitted(const Profile& profile, const PhaseTotal& phase) {
  const auto is_named = [&](const Phase& asked) { return asked.name() == phase.name; };
  return profile.filter.phases.empty() || std::ranges::any_of(profile.filter.phases, is_named) ||
         (phase.parent != kNone && is_admitted(profile, profile.catalog.phase_totals[phase.parent]));
}

Cell number_or_unknown(std::optional<double> value) { return value ? Cell(*value) : Cell(); }

Cell total_rate_of(const PhaseTotal& phase) {
  return phase.overlaps_others ? Cell() : number_or_unknown(phase.tokens_per_second);
}

Table table_of_totals(const Profile& profile, bool all) {
  const std::vector<PhaseTotal>& phases = profile.catalog.phase_totals;
  const bool has_runs = std::ranges::any_of(phases, [](const PhaseTotal& phase) { return phase.runs > 1; });
  const bool are_tests =
      std::ranges::any_of(phases, [](const PhaseTotal& phase) { return model::is_bench_test(phase.name); });
  const bool overlap = std::ranges::any_of(phases, &PhaseTotal::overlaps_others);
  Table table{all ? "stages" : "phases", are_tests ? "Tests" : "Stages", {}, {}, {}};
  table.columns = {
      {"label", are_tests ? "test" : "stage"},
      {"name", "", Unit::kText, Column::kDataOnly},
      {"settings", "settings", Unit::kText},
      {"runs", "runs", Unit::kCount, has_runs ? 3 : Column::kDataOnly},
      {"graphs", "", Unit::kCount, Column::kDataOnly},
      {"tokens", "tokens", Unit::kCount, 2},
      {"total_ns", "time", Unit::kTime},
      {"share", "share", Unit::kShareBar, are_tests ? Column::kDataOnly : 1},
      {"mean_ns", "mean", Unit::kTime, has_runs ? 4 : Column::kDataOnly},
      {"tokens_per_second", "tokens/s", Unit::kNumber},
      {"tokens_per_second_deviation", "±", Unit::kNumber, 2},
      {"tokens_per_second_per_request", "per request", Unit::kNumber, overlap ? Column::kAlways : Column::kDataOnly},
      {"role", "", Unit::kText, Column::kDataOnly},
      {"parent", "", Unit::kText, Column::kDataOnly}};
  std::map<uint32_t, std::vector<uint32_t>> children;
  for (uint32_t i = 0; i < phases.size(); ++i) children[phases[i].parent].push_back(i);
  const double whole_ns = phases_ns(profile.catalog);
  // Where a log prints a total, shares are of that, and what it leaves out has none.
  const auto wall_ns = static_cast<double>(profile.catalog.run.wall_ns);
  const auto share_of = [&](const PhaseTotal& phase) {
    const PhaseTotal* root = &phase;
    while (root->parent != kNone) root = &phases[root->parent];
    return ratio(static_cast<double>(phase.total_ns), wall_ns == 0                      ? whole_ns
                                                      : root->role == PhaseRole::kWhole ? wall_ns
                                                                                        : 0);
  };
  const std::function<void(uint32_t, size_t)> list = [&](uint32_t parent, size_t depth) {
    for (const uint32_t index : children[parent]) {
      constexpr std::array kRoles = {"phase", "whole", "part"};
      const PhaseTotal& phase = phases[index];
      const auto total_ns = static_cast<double>(phase.total_ns);
      const bool is_timed = phase.total_ns > 0 || !phase.tokens_per_second;
      if ((all || phase.role == PhaseRole::kPhase) && is_admitted(profile, phase)) {
        table.rows.push_back({std::string(all ? 2 * depth : 0, ' ') + phase.name, phase.name,
                              text_or_unknown(phase.settings), phase.runs, Cell(),
                              phase.tokens ? Cell(*phase.tokens) : Cell(), is_timed ? Cell(phase.total_ns) : Cell(),
                              is_timed ? share_of(phase) : Cell(),
                              is_timed && phase.runs > 0 ? whole(total_ns / static_cast<double>(phase.runs)) : Cell(),
                              total_rate_of(phase), number_or_unknown(phase.tokens_per_second_deviation),
                              number_or_unknown(phase.rate_per_request()), kRoles[static_cast<size_t>(phase.role)],
                              parent == kNone ? Cell() : phases[parent].name});
      }
      list(index, depth + 1);
    }
  };
  list(kNone, 0);
  if (overlap)
    table.notes.emplace_back(
        "Requests ran at the same time, so their times overlap, and the log does not give the rate of all together.");
  if (are_tests) table.notes.emplace_back("A test's time is that of one repetition.");
  return table;
}

}  // namespace

Table phase_totals_table(const Profile& profile) { return table_of_totals(profile, false); }
Table timed_parts_table(const Profile& profile) { return table_of_totals(profile, true); }

Table rows_by_phase_total(const Profile& profile) {
  RowSet rows;
  size_t count = 0;
  for (const PhaseTotal& phase : profile.catalog.phase_totals) {
    if (phase.role != PhaseRole::kPhase || !is_admitted(profile, phase) ||
        !matches_pattern(phase.name, profile.filter.name))
      continue;
    Row& row = rows.find(phase.name, std::to_string(count++), "phase");
    row.methods.insert(method_name(model::Method::kImported));
    row.calls = static_cast<double>(phase.runs);
    row.total_ns = phase.total_ns == 0 && phase.tokens_per_second ? NAN : static_cast<double>(phase.total_ns);
    for (const int64_t ns : phase.samples_ns) row.durations_ns.add(static_cast<float>(ns));
    row.extra = {text_or_unknown(phase.settings), phase.tokens ? Cell(*phase.tokens) : Cell(), total_rate_of(phase)};
  }
  Table table = rows.to_table("phase", phases_ns(profile.catalog),
                              {{"settings", "settings", Unit::kText, 1},
                               {"tokens", "tokens", Unit::kCount, 3},
                               {"tokens_per_second", "tokens/s", Unit::kNumber, 1}});
  table.title = "Time by phase";
  return table;
}

Table rows_by_frame(const Profile& profile) {
  struct Weights {
    double own = 0;
    double inclusive = 0;
  };
  const model::Catalog& catalog = profile.catalog;
  std::map<model::StringId, Weights> frames;
  double whole_weight = 0;
  for (const model::Stack& stack : catalog.stacks) {
    whole_weight += stack.weight;
    frames[stack.frames.back()].own += stack.weight;
    for (const model::StringId frame : std::set(stack.frames.begin(), stack.frames.end()))
      frames[frame].inclusive += stack.weight;
  }
  const std::optional<double> unit_ns = catalog.ns_per_weight;
  const auto time_of = [&](double weight) { return unit_ns ? whole(weight * *unit_ns) : Cell(); };
  const auto weight_of = [](double weight) { return weight == std::floor(weight) ? whole(weight) : Cell(weight); };
  const int weights_shown = unit_ns ? Column::kDataOnly : Column::kAlways;
  Table table{"rows", "Frames, by their own weight", {}, {}, {}};
  table.columns = {{"name", "frame"},
                   {"self_weight", "own", Unit::kCount, weights_shown},
                   {"self_ns", "own time", Unit::kTime},
                   {"share", "share", Unit::kShareBar},
                   {"weight", "with callees", Unit::kCount, weights_shown},
                   {"total_ns", "with callees", Unit::kTime},
                   {"total_share", "share", Unit::kShare, 1},
                   {"kind", "", Unit::kText, Column::kDataOnly}};
  for (const char* key : {"backend", "calls", "bytes", "flops"}) table.columns.push_back({key, ""});
  for (const auto* entry : largest_first(frames, [](const Weights& w) { return std::pair(w.own, w.inclusive); })) {
    const auto& [frame, weights] = *entry;
    if (!matches_pattern(catalog.strings[frame], profile.filter.name)) continue;
    table.rows.push_back({catalog.strings[frame], weight_of(weights.own), time_of(weights.own),
                          ratio(weights.own, whole_weight), weight_of(weights.inclusive), time_of(weights.inclusive),
                          ratio(weights.inclusive, whole_weight), "frame"});
    table.rows.back().resize(table.columns.size());
  }
  if (!unit_ns)
    table.notes.emplace_back("The file does not say what it counts. If it is time, give its unit, as in --weight 1us.");
  return table;
}

}  // namespace opscope::analyze
