#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/statistics.h"
#include "tune/search/ledger.h"

namespace opscope::tune {
namespace {

// All of these are logarithms of cost ratios, and so nearly fractions.
constexpr double kIndifference = 0.04;  // a candidate that is better by this much should nearly always win
constexpr double kHandicap = 0.01;      // keeps out changes that do nothing
constexpr double kHopeless = 0.7;       // twice as slow, which one run is enough to show
constexpr double kRiskOfDroppingTheBest = 0.01;
constexpr size_t kMostRounds = 40;

// Without the extremes, since other work on the machine spoils single runs.
double trimmed_mean(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t cut = values.size() < 3 ? 0 : 1;
  return base::mean(std::span(values).subspan(cut, values.size() - 2 * cut));
}

struct Entrant {
  Candidate candidate;
  double handicap = 0;
  std::vector<double> log_costs = {};  // one for each round

  // Round by round, which cancels drift. Of two rounds the kinder counts.
  double gap_to(const Entrant& other, size_t rounds) const {
    std::vector<double> gaps;
    for (size_t i = 0; i < rounds; ++i) gaps.push_back(log_costs[i] + handicap - other.log_costs[i] - other.handicap);
    return rounds == 2 ? std::min(gaps[0], gaps[1]) : trimmed_mean(gaps);
  }
};

void sort_best_first(std::vector<Entrant>& entrants, size_t rounds) {
  if (rounds == 0) return;
  std::vector<double> levels(rounds);
  for (const Entrant& entrant : entrants) {
    for (size_t i = 0; i < rounds; ++i) levels[i] += entrant.log_costs[i] / static_cast<double>(entrants.size());
  }
  std::ranges::stable_sort(entrants, {}, [&](const Entrant& entrant) {
    std::vector<double> scores;
    for (size_t i = 0; i < rounds; ++i) scores.push_back(entrant.log_costs[i] + entrant.handicap - levels[i]);
    return trimmed_mean(scores);
  });
}

// Paulson's sequential selection (1964): the gap that a candidate may trail by shrinks with each round, and the noisier
// the runs, the later it closes.
double allowed_gap(double noise, size_t rounds) {
  const double allowance = 2 * noise * noise / kIndifference * std::log(0.5 / kRiskOfDroppingTheBest);
  const double gap = allowance / static_cast<double>(rounds) - kIndifference / 2;
  return std::max(gap, rounds == 1 ? kHopeless : 0);
}

}  // namespace

RaceResult race(Ledger& ledger, const std::vector<Candidate>& field, const RaceRules& rules) {
  std::vector<Entrant> entrants;
  for (const Candidate& candidate : field) entrants.push_back({candidate, entrants.empty() ? 0 : kHandicap});
  RaceResult result;
  std::vector<Candidate> dropped;
  size_t last_round = std::min(rules.max_rounds, kMostRounds);
  for (size_t round = 1; (entrants.size() > 1 || round == 1) && round <= last_round; ++round) {
    // The order turns round each time, so that a steady drift falls on all alike.
    std::ranges::stable_sort(entrants, {}, [&](const Entrant& entrant) {
      const ptrdiff_t place = std::ranges::find(field, entrant.candidate) - field.begin();
      return round % 2 == 1 ? place : -place;
    });
    for (Entrant& entrant : entrants) {
      result.ran_out_of_time =
          ledger.seconds_left() - ledger.expected_seconds(entrant.candidate, field[0]) < rules.reserved_seconds;
      if (result.ran_out_of_time) break;
      const std::optional<double> log_cost =
          ledger.run(entrant.candidate, fmt::format("{}, round {}", rules.name, round));
      if (log_cost && round > 1) ledger.add_repeat(*log_cost - entrant.log_costs.back());
      if (log_cost) entrant.log_costs.push_back(*log_cost);
    }
    std::erase_if(entrants, [&](const Entrant& entrant) {
      return ledger.has_failed(entrant.candidate) || entrant.log_costs.empty();
    });
    sort_best_first(entrants, result.ran_out_of_time && round > 1 ? round - 1 : round);
    if (result.ran_out_of_time) break;
    const double allowed = allowed_gap(ledger.noise(), round);
    for (size_t i = entrants.size(); i-- > 1;) {
      const double gap = entrants[i].gap_to(entrants[0], round);
      if (gap <= allowed) continue;
      if (entrants[i].candidate == field[0] && gap > kClearGain)
        last_round = std::min(last_round, kRoundsAfterClearGain);
      dropped.push_back(entrants[i].candidate);
      entrants.erase(entrants.begin() + static_cast<ptrdiff_t>(i));
    }
  }
  for (const Entrant& entrant : entrants) result.ranking.push_back(entrant.candidate);
  result.ranking.insert(result.ranking.end(), dropped.rbegin(), dropped.rend());
  return result;
}

}  // namespace opscope::tune
