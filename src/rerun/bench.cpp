#include "rerun/bench.h"

#include <fmt/ranges.h>

#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"
#include "base/plural.h"

namespace opscope::rerun {
namespace {

using namespace table;
using analyze::operator+;

struct Result {
  const Case* chosen;
  Measurement measurement;
};

bool is_rough(const base::Interval& interval, double most_error) {
  return interval.high > (1 + most_error) * interval.value;
}

Columns extra_columns(const analyze::Profile& profile, bool compares) {
  constexpr int kHidden = Column::kDataOnly;
  const int if_alone = compares ? kHidden : Column::kAlways;
  return Columns{{"weight", "weight", Unit::kText, 2}, {"shape", "shape", Unit::kText, 1}} +
         analyze::stage_columns(profile) +
         Columns{{"threads", "threads", Unit::kCount, compares ? kHidden : 5},
                 {"recorded_ns", "recorded", Unit::kTime, if_alone},
                 {"rerun_ns", compares ? "A" : "rerun", Unit::kTime},
                 {"rerun_error", "±", Unit::kShare, if_alone},
                 {"against_recorded", "change", Unit::kChange, compares ? kHidden : 3},
                 {"vs_ns", "B", Unit::kTime},
                 {"speed", "B's speed"},
                 {"speedup", "", Unit::kNumber, kHidden},
                 {"speedup_low", "", Unit::kNumber, kHidden},
                 {"speedup_high", "", Unit::kNumber, kHidden},
                 {"error", "error", Unit::kValue, 3},
                 {"results", "results"},
                 {"roof_share", compares ? "A of roof" : "of roof", Unit::kShare, 4},
                 {"vs_roof_share", "B of roof", Unit::kShare, 4},
                 {"roof", "roof", Unit::kText, 6}};
}

Cells comparison_cells(const Measurement& measured) {
  if (!measured.speedup || !measured.agreement) return Cells(7);
  const auto& [speedup, low, high] = *measured.speedup;
  const auto& [error, agrees] = *measured.agreement;
  // A kernel that computes something else has no speed to speak of.
  return Cells{whole(measured.of_build[1].call_ns.value)} +
         (agrees ? Cells{fmt::format("{:.2f}× ({:.2f} to {:.2f})", speedup, low, high), speedup, low, high}
                 : Cells(4)) +
         Cells{std::isfinite(error) ? Cell(error) : Cell(), agrees ? "agree" : "DIFFER"};
}

Cells extra_cells(const analyze::Profile& profile, const Result& result) {
  const Case& chosen = *result.chosen;
  const std::vector<Timing>& timings = result.measurement.of_build;
  const base::Interval& call_ns = timings[0].call_ns;
  const std::optional<double> floor_ns = chosen.recorded.floor_ns();
  const auto share_of_roof = [&](size_t side) {
    return floor_ns && side < timings.size() ? ratio(*floor_ns / chosen.recorded.calls, timings[side].call_ns.value)
                                             : Cell();
  };
  return Cells{text_or_unknown(fmt::format("{}", fmt::join(chosen.weights, ", "))), chosen.shape} +
         analyze::stage_cells(profile, profile.stages[chosen.total->stage]) +
         Cells{chosen.total->threads > 0 ? whole(chosen.total->threads) : Cell(), whole(chosen.recorded_ns()),
               whole(call_ns.value), is_rough(call_ns, 1) ? Cell() : Cell(call_ns.high / call_ns.value - 1),
               call_ns.value / chosen.recorded_ns() - 1} +
         comparison_cells(result.measurement) +
         Cells{share_of_roof(0), share_of_roof(1), floor_ns ? Cell(chosen.recorded.roof_name()) : Cell()};
}

// A row's calls are those of the capture, and its total is what they would take at the time measured here.
Table table_of(const analyze::Profile& profile, const std::vector<Result>& results, bool compares) {
  analyze::RowSet rows;
  std::set<std::string> backends;
  for (const Result& result : results) {
    const Case& chosen = *result.chosen;
    analyze::Row& row = rows.find(chosen.op, std::to_string(&result - results.data()), "op");
    row.backends = {chosen.backend};
    row.methods = {"rerun"};
    row.calls = chosen.recorded.calls;
    row.total_ns = row.calls * result.measurement.of_build[0].call_ns.value;
    row.add_cost(chosen.recorded.cost);
    row.extra = extra_cells(profile, result);
    backends.insert(chosen.backend);
  }
  const Columns extra = extra_columns(profile, compares);
  Table table = rows.to_table("op", profile.rows_ns, extra);
  for (size_t column = 1; column + extra.size() < table.columns.size(); ++column) {
    if (table.columns[column].key != "backend" || backends.size() == 1)
      table.columns[column].drop_order = Column::kDataOnly;
  }
  table.title = "Time of one call";
  return table;
}

std::string describe_hardware(const std::vector<Result>& results) {
  std::set<std::string> all;
  for (const auto& [chosen, measurement] : results) {
    const uint32_t threads = chosen->total->threads;
    all.insert(fmt::format("{}: {}{}", chosen->backend, measurement.of_build[0].hardware,
                           threads > 0 ? ", " + base::count_with_noun(threads, "thread") : ""));
  }
  return fmt::format("{}", fmt::join(all, "; "));
}

void add_note(Report& report, const std::string& id, const std::string& text) {
  if (std::ranges::count(report.notes, text, &Note::text) == 0) report.notes.push_back({id, text});
}

void describe(const analyze::Profile& profile, const std::vector<Result>& results, const std::vector<Build>& builds,
              uint32_t processes, Report& report) {
  const bool compares = builds.size() > 1;
  const std::string hardware = describe_hardware(results);
  const auto title_of = [&](size_t side) {
    const std::string& version = results.back().measurement.of_build[side].version;
    return builds[side].name + (version.empty() ? "" : " (ggml " + version + ")");
  };
  report.heading = {
      "opscope bench: " + (compares ? fmt::format("A is {}, B is {}", title_of(0), title_of(1)) : title_of(0)),
      hardware};
  report.summary = {{"hardware", Cell(hardware)}, {"processes", whole(processes)}};
  report.main_table = "rows";
  Table& table = report.tables.emplace_back(table_of(profile, results, compares));
  table.notes = {fmt::format(
      "Inputs are random, and caches as cold as in the run. Intervals are at 95%, over {} processes{}", processes,
      compares ? " of each build, which took turns. The error is the normalised mean squared one." : ".")};
  if (std::ranges::none_of(results, [](const Result& it) { return it.chosen->recorded.floor_ns().has_value(); }))
    table.notes.emplace_back(
        "`opscope peak` measures this machine's roofs, of which the table then gives each op's share.");
  for (const Result& result : results) {
    if (is_rough(result.measurement.speedup.value_or(result.measurement.of_build[0].call_ns), 0.25))
      add_note(report, "noisy", "Some times vary widely between processes. Stop other programs, or raise --runs.");
    for (size_t side = 0; side < builds.size(); ++side) {
      if (result.measurement.of_build[side].lacks_repacking)
        add_note(report, "not-repacked",
                 fmt::format("{} cannot repack some weights that were repacked in the run, and so ran on plain ones.",
                             builds[side].name));
    }
  }
}

}  // namespace

Benched bench(const analyze::Profile& profile, const BenchRequest& request) {
  const std::vector<Case> cases = cases_of(profile);
  if (cases.empty())
    throw base::usage_error(profile.filter != analyze::Filter()
                                ? "no op matches the filters; `opscope report --by shape` lists the ops"
                                : "the file has no timed ops to run again");
  Benched benched;
  std::vector<Result> results;
  std::vector<Build> builds;
  for (const Case& chosen : std::span(cases).first(std::min(cases.size(), request.most_cases))) {
    std::string obstacle = why_not_runnable(chosen.to_run(profile));
    const auto& processes = profile.catalog.run.processes;
    const model::ProcessId process = profile.stages[chosen.total->stage].process;
    if (obstacle.empty())
      builds = request.builds_for(process < processes.size() ? processes[process] : model::Process());
    try {
      const auto progress = [&](double done) { request.progress(chosen.title(), done); };
      if (obstacle.empty()) results.push_back({&chosen, measure(profile, chosen, builds, request.effort, progress)});
    } catch (const base::Error& error) {
      obstacle = error.what();
      benched.has_failed = true;
    }
    if (!obstacle.empty())
      add_note(benched.report, "not-run", fmt::format("{} was not run: {}.", chosen.title(), obstacle));
  }
  if (results.empty()) throw base::usage_error(benched.report.notes.front().text);
  describe(profile, results, builds, request.effort.processes, benched.report);
  benched.has_failed = benched.has_failed || std::ranges::any_of(results, [](const Result& it) {
                         return it.measurement.agreement && !it.measurement.agreement->holds;
                       });
  benched.report.summary.push_back({"passed", !benched.has_failed});
  return benched;
}

}  // namespace opscope::rerun
