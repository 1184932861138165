#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/plural.h"
#include "base/statistics.h"
#include "flags/shell_quoting.h"
#include "table/units.h"
#include "tune/gate/verdict.h"
#include "tune/tuner.h"

namespace opscope::tune {
namespace {

using table::Cell;
using table::Column;
using table::Unit;

std::string format_speedup(double log_speedup) {
  return fmt::format("{:.{}f}×", std::exp(log_speedup), log_speedup < std::log(10) ? 2 : 1);
}

table::Table candidates_table(const Tuner& tuner, const SearchResult& result) {
  const flags::Limit objective = tuner.figure(1);
  table::Table table{"candidates",
                     "Candidates, fastest first",
                     {{"name", "change"},
                      objective.is_maximum ? Column{"median_ns", objective.metric, Unit::kTime}
                                           : Column{"tokens_per_second", "tokens/s", Unit::kNumber},
                      {"speedup", "speed vs baseline", Unit::kNumber},
                      {"runs", "runs", Unit::kCount, 1},
                      {"status", "status"},
                      {"failure", "", Unit::kText, Column::kDataOnly}},
                     {},
                     {},
                     15};
  std::vector<std::pair<double, const Candidate*>> ranked;
  for (const auto& [candidate, record] : result.records)
    ranked.emplace_back(record.log_costs.empty() || !record.failure.empty() ? INFINITY : base::median(record.log_costs),
                        &candidate);
  std::ranges::stable_sort(ranked, {}, &std::pair<double, const Candidate*>::first);
  const std::vector<double>& baseline = result.records.at(tuner.space().baseline()).log_costs;
  for (const auto& [log_cost, candidate] : ranked) {
    const Record& record = result.records.at(*candidate);
    const bool is_known = std::isfinite(log_cost);
    const double value = tuner.figure(std::exp(log_cost)).value;
    const bool has_won = result.outcome == Outcome::kGain && *candidate == result.winner;
    table.rows.push_back({tuner.space().describe(*candidate),
                          !is_known              ? Cell()
                          : objective.is_maximum ? table::whole(value)
                                                 : Cell(value),
                          is_known && !baseline.empty() ? Cell(std::exp(base::median(baseline) - log_cost)) : Cell(),
                          table::whole(record.log_costs.size()),
                          table::text_or_unknown(has_won                  ? "winner"
                                                 : record.failure.empty() ? ""
                                                                          : "discarded"),
                          table::text_or_unknown(record.failure)});
    if (!record.failure.empty())
      table.notes.push_back(fmt::format("Discarded {}: {}.", tuner.space().describe(*candidate), record.failure));
  }
  table.notes.emplace_back(
      "These are medians of runs at different times. Candidates were ranked only against those that ran in the same "
      "rounds.");
  return table;
}

std::vector<std::string> conclusion(const Tuner& tuner, const SearchResult& result) {
  const std::string winner = tuner.space().describe(result.winner);
  const auto shown = [&](double cost) {
    return format_amount(tuner.figure(cost).value, tuner.figure(cost).quantity());
  };
  std::vector<std::string> lines = {result.outcome == Outcome::kGain ? "Best: " + winner
                                    : result.outcome == Outcome::kNoGain
                                        ? "Nothing beat the baseline"
                                        : "Nothing beat the baseline within the budget"};
  if (const auto& speedup = result.log_speedup) {
    lines.push_back(
        fmt::format("{}{}: {} against {}, or {} the baseline's speed ({} to {}), in {} fresh pairs of runs.",
                    result.outcome == Outcome::kGain ? "" : "The closest was " + winner + ". ", tuner.figure(1).metric,
                    shown(result.winner_cost), shown(result.baseline_cost), format_speedup(speedup->value),
                    format_speedup(speedup->low), format_speedup(speedup->high), result.pairs));
  } else if (result.winner != tuner.space().baseline()) {
    lines.push_back(winner + " led, but there was no time to confirm it.");
  }
  lines.push_back(fmt::format("{} of {} took {}.", base::count_with_noun(result.runs, "run"),
                              base::count_with_noun(result.records.size(), "candidate"),
                              table::format_time(result.seconds * 1e9)));
  return lines;
}

}  // namespace

table::Report tune_report(const Tuner& tuner, const SearchResult& result, const table::Report* diff,
                          const SavedPreset& saved) {
  constexpr std::array kOutcomes = {"gain", "no-gain", "undecided"};
  const bool gained = result.outcome == Outcome::kGain;
  table::Report report;
  report.heading = conclusion(tuner, result);
  if (gained && tuner.checks_fit())
    report.heading.emplace_back("It was measured through llama-bench, and it runs at the command's full context.");
  if (tuner.load().is_given()) report.heading.push_back("The load was " + describe(tuner.load()) + ".");
  if (const std::string excess = tuner.baseline_excess(); !excess.empty())
    report.notes.push_back(
        {"baseline-over-limit", fmt::format("The baseline breaks a limit: {}. {}", excess,
                                            gained ? "The winner is the best of the candidates that meet it."
                                                   : "No candidate was shown to meet it.")});
  if (!saved.path.empty())
    report.heading.push_back(
        fmt::format("Use it with `opscope run --preset {0}`, and hold it to its speed with `opscope gate {0}`.",
                    flags::word_to_paste(saved.path)));
  if (!saved.private_path.empty())
    report.heading.push_back(fmt::format(
        "Its prompts, keys and other private words are in {}; keep that out of a repository.", saved.private_path));
  if (result.was_cut_short || result.outcome == Outcome::kUndecided)
    report.notes.push_back(
        {"budget",
         "The rest of the budget would not cover both another round and the runs that confirm a winner. "
         "To go on from here, give the same command with a larger --budget."});
  if (gained && !tuner.checks_output() && tuner.space().may_change_results(result.winner))
    report.notes.push_back(
        {"unchecked",
         "The winner may change the program's results, which were not checked; see --check and --compare-text."});

  const auto speedup = [&](double base::Interval::*part) {
    return result.log_speedup ? Cell(std::exp((*result.log_speedup).*part)) : Cell();
  };
  const flags::Launch launch =
      tuner.disclosure().launch(tuner.space().launch_of(gained ? result.winner : tuner.space().baseline()));
  report.summary = {{"outcome", Cell(kOutcomes[static_cast<size_t>(result.outcome)])},
                    {"objective", Cell(tuner.figure(1).metric)},
                    {"winner", gained ? Cell(tuner.space().describe(result.winner)) : Cell()},
                    {"speedup", speedup(&base::Interval::value)},
                    {"speedup_low", speedup(&base::Interval::low)},
                    {"speedup_high", speedup(&base::Interval::high)},
                    {"runs", table::whole(result.runs)},
                    {"spent_ns", table::whole(result.seconds * 1e9)},
                    {"complete", !result.was_cut_short && result.outcome != Outcome::kUndecided},
                    {"command", launch.command},
                    {"variables", launch.variables},
                    {"preset", table::text_or_unknown(saved.path)},
                    {"private_file", table::text_or_unknown(saved.private_path)}};
  report.tables = {candidates_table(tuner, result)};
  report.main_table = "candidates";
  if (const table::Table* rows = diff ? diff->find_table("rows") : nullptr) {
    report.findings = diff->findings;
    report.tables.push_back(*rows);
    report.tables.back().notes.emplace_back("A is the baseline and B the winner, in further runs under the recorder.");
  }
  return report;
}

}  // namespace opscope::tune
