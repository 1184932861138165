#include "tune/search/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tune/search/ledger.h"

namespace opscope::tune {
namespace {

constexpr double kLargestWholeRace = 12;
constexpr size_t kMostPasses = 3;
constexpr size_t kMostPairMoves = 24;
constexpr double kShareForConfirming = 0.4;
// A value that was this much slower is not tried again when other flags change.
constexpr double kFarBehind = 0.25;
constexpr size_t kMostForecasts = 2000;

class Search {
 public:
  explicit Search(const SearchProblem& problem)
      : problem_(problem), ledger_(problem, result_), leaders_({problem.baseline}) {}

  SearchResult run() {
    // It fills the caches, and so is not compared with anything.
    ledger_.run(problem_.baseline, "warming up");
    result_.records[problem_.baseline].log_costs.clear();
    const std::vector<size_t>& counts = problem_.value_counts;
    std::vector<size_t> flags(counts.size());
    std::iota(flags.begin(), flags.end(), 0);
    try_the_favourite();
    if (std::accumulate(counts.begin(), counts.end(), 1.0, std::multiplies()) <= kLargestWholeRace) {
      challenge(combinations_of(flags));
    } else {
      descend();
      // Some flags help only together.
      if (leader() == problem_.baseline && challenge(pair_moves())) descend();
    }
    for (result_.winner = leader(); result_.winner != problem_.baseline; result_.winner = leader()) {
      if (confirm(ledger_, problem_.baseline, result_)) return result_;
    }
    result_.log_speedup.reset();
    result_.outcome = result_.was_cut_short ? Outcome::kUndecided : Outcome::kNoGain;
    return result_;
  }

 private:
  const Candidate& leader() {
    while (ledger_.has_failed(leaders_.back())) leaders_.pop_back();
    return leaders_.back();
  }

  Candidate moved(Candidate candidate, size_t flag, size_t value) const {
    if (std::exchange(candidate[flag], value) == value || !problem_.settle) return candidate;
    return problem_.settle(std::move(candidate), flag);
  }

  bool has_clear_gain() {
    return leader() != problem_.baseline && !result_.records[problem_.baseline].log_costs.empty() &&
           ledger_.typical_log_cost(problem_.baseline) - ledger_.typical_log_cost(leader()) > kClearGain;
  }

  const Forecast& forecast_of(const Candidate& candidate) {
    const auto [entry, is_new] = forecasts_.try_emplace(candidate);
    if (is_new && problem_.forecast) entry->second = problem_.forecast(candidate);
    return entry->second;
  }

  // Forecasts assume the baseline's other flags. With more threads, for one, layers on the CPU cost far less.
  bool is_wholly_foreseen(Candidate candidate) const {
    for (const size_t flag : problem_.foreseen_flags) candidate[flag] = problem_.baseline[flag];
    return candidate == problem_.baseline;
  }

  // The fastest first, and those without a forecast last. Gone are those that cannot run, and those that would be far
  // behind the leader even if both forecasts were as wrong as they may be.
  std::vector<Candidate> in_forecast_order(std::vector<Candidate> candidates) {
    const std::optional<base::Interval> of_leader = forecast_of(leader()).log_cost;
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const Forecast& forecast = forecast_of(candidate);
      if (candidate == problem_.baseline || ledger_.has_run(candidate)) return false;
      if (!forecast.why_it_cannot_run.empty()) result_.skipped[candidate] = forecast.why_it_cannot_run;
      if (of_leader && forecast.log_cost && is_wholly_foreseen(candidate) &&
          forecast.log_cost->low - of_leader->high > kFarBehind)
        result_.skipped.try_emplace(candidate, "it is predicted to be far slower");
      return result_.skipped.contains(candidate);
    });
    std::ranges::stable_sort(candidates, {}, [&](const Candidate& candidate) {
      const std::optional<base::Interval>& log_cost = forecast_of(candidate).log_cost;
      return log_cost ? log_cost->value : INFINITY;
    });
    return candidates;
  }

  // The combination with the best forecast gets a race of its own, so that the search goes on from there.
  void try_the_favourite() {
    const std::optional<base::Interval> of_baseline = forecast_of(problem_.baseline).log_cost;
    if (!of_baseline) return;
    const Candidate favourite = in_forecast_order(combinations_of(problem_.foreseen_flags)).front();
    if (forecast_of(favourite).log_cost.value_or(*of_baseline).high < of_baseline->low) challenge({favourite});
  }

  // Returns whether the lead changed.
  bool challenge(const std::vector<Candidate>& challengers) {
    const Candidate before = leader();
    std::vector<Candidate> field = {before};
    for (const Candidate& candidate : in_forecast_order(challengers)) {
      if (!ledger_.has_failed(candidate) && std::ranges::count(field, candidate) == 0) field.push_back(candidate);
    }
    if (field.size() == 1 || result_.was_cut_short) return false;
    const double pair_seconds =
        ledger_.expected_seconds(problem_.baseline, before) + ledger_.expected_seconds(before, before);
    const bool is_clear = has_clear_gain();
    const double reserve = std::max(3.5 * pair_seconds, is_clear ? 0 : kShareForConfirming * ledger_.budget_seconds());
    const RaceResult raced =
        race(ledger_, field, {fmt::format("race {}", ++races_), is_clear ? kRoundsAfterClearGain : SIZE_MAX, reserve});
    result_.was_cut_short = raced.ran_out_of_time;
    const auto best = std::ranges::find_if(raced.ranking, [&](const Candidate& one) { return ledger_.verify(one); });
    if (best != raced.ranking.end() && *best != before) leaders_.push_back(*best);
    return leader() != before;
  }

  // One flag at a time, and again each flag that has not been tried since the lead last changed.
  void descend() {
    const size_t flags = problem_.value_counts.size();
    std::vector<std::vector<bool>> ruled_out;
    for (const size_t count : problem_.value_counts) ruled_out.emplace_back(count);
    for (size_t step = 0, unchanged = 0; unchanged < flags && step < kMostPasses * flags; ++step) {
      const size_t flag = step % flags;
      std::map<size_t, Candidate> moves;
      std::vector<Candidate> challengers;
      for (size_t value = 0; value < ruled_out[flag].size(); ++value) {
        if (!ruled_out[flag][value]) challengers.push_back(moves[value] = moved(leader(), flag, value));
      }
      unchanged = challenge(challengers) ? 1 : unchanged + 1;
      if (result_.was_cut_short) return;
      for (const auto& [value, candidate] : moves) {
        if (candidate == leader() || !ledger_.has_run(candidate) || ledger_.has_failed(candidate)) continue;
        ruled_out[flag][value] = ledger_.typical_log_cost(candidate) - ledger_.typical_log_cost(leader()) > kFarBehind;
      }
    }
  }

  std::vector<Candidate> combinations_of(const std::vector<size_t>& flags) const {
    std::vector<Candidate> all = {problem_.baseline};
    for (const size_t flag : flags) {
      if (all.size() * problem_.value_counts[flag] > kMostForecasts) break;
      for (const Candidate& start : std::vector(all)) {
        for (size_t value = 0; value < problem_.value_counts[flag]; ++value) {
          if (value != start[flag]) all.push_back(moved(start, flag, value));
        }
      }
    }
    return all;
  }

  // Changes to two flags of the baseline, from the single changes that did best.
  std::vector<Candidate> pair_moves() const {
    std::vector<std::tuple<double, size_t, size_t>> singles;
    for (size_t flag = 0; flag < problem_.value_counts.size(); ++flag) {
      for (size_t value = 0; value < problem_.value_counts[flag]; ++value) {
        const Candidate single = moved(problem_.baseline, flag, value);
        if (single == problem_.baseline || !ledger_.has_run(single)) continue;
        singles.emplace_back(ledger_.has_failed(single) ? INFINITY : ledger_.typical_log_cost(single), flag, value);
      }
    }
    std::ranges::sort(singles);
    std::vector<Candidate> pairs;
    for (size_t second = 1; second < singles.size(); ++second) {
      for (size_t first = 0; first < second && pairs.size() < kMostPairMoves; ++first) {
        const auto& [cost, flag, value] = singles[first];
        const auto& [other_cost, other_flag, other_value] = singles[second];
        if (flag != other_flag) pairs.push_back(moved(moved(problem_.baseline, flag, value), other_flag, other_value));
      }
    }
    return pairs;
  }

  const SearchProblem& problem_;
  SearchResult result_;
  Ledger ledger_;
  std::vector<Candidate> leaders_;  // in the order in which they took the lead
  std::map<Candidate, Forecast> forecasts_;
  size_t races_ = 0;
};

}  // namespace

SearchResult search(const SearchProblem& problem) { return Search(problem).run(); }

}  // namespace opscope::tune
