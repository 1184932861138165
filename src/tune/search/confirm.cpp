#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/statistics.h"
#include "tune/search/ledger.h"

namespace opscope::tune {
namespace {

// Each look at the pairs so far is a chance to be fooled. So there are few, and each widens its 95% interval by a
// factor that keeps false claims under 5% for all of them together.
constexpr std::array<size_t, 10> kLooks = {3, 5, 8, 12, 16, 24, 32, 48, 64, 96};
constexpr double kWidening = 1.45;
constexpr double kLeastGainClaimed = 0.01;
constexpr double kLeastGainSought = 0.03;

}  // namespace

bool confirm(Ledger& ledger, const Candidate& baseline, SearchResult& result) {
  const std::array sides = {baseline, result.winner};
  std::array<std::vector<double>, 2> log_costs;
  std::vector<double> gains;
  result.outcome = Outcome::kUndecided;
  for (bool has_time = true; has_time && result.outcome == Outcome::kUndecided;) {
    has_time = ledger.seconds_left() >=
               ledger.expected_seconds(sides[0], baseline) + ledger.expected_seconds(sides[1], baseline);
    if (has_time) {
      for (const size_t side : {gains.size() % 2, 1 - gains.size() % 2}) {
        const auto log_cost = ledger.run(
            sides[side], fmt::format("confirming {}, pair {}", fmt::join(result.winner, "."), gains.size() + 1));
        if (!log_cost) return false;
        log_costs[side].push_back(*log_cost);
      }
      gains.push_back(log_costs[0].back() - log_costs[1].back());
    }
    if (gains.size() < kLooks.front() || (has_time && std::ranges::count(kLooks, gains.size()) == 0)) continue;

    const base::Estimate gain = base::estimate_mean(gains);
    const double margin = kWidening * base::student_t(gain.degrees_of_freedom) * std::sqrt(gain.variance);
    result.log_speedup = base::Interval{gain.value, gain.value - margin, gain.value + margin};
    result.baseline_cost = std::exp(base::mean(log_costs[0]));
    result.winner_cost = std::exp(base::mean(log_costs[1]));
    result.pairs = gains.size();
    if (gain.value > margin && gain.value >= kLeastGainClaimed) {
      result.outcome = Outcome::kGain;
    } else if (gain.value + margin < kLeastGainSought || gains.size() == kLooks.back()) {
      result.outcome = Outcome::kNoGain;
    }
  }
  return true;
}

}  // namespace opscope::tune
