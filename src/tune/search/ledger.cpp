#include "tune/search/ledger.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/statistics.h"

namespace opscope::tune {

std::optional<double> Ledger::run(const Candidate& candidate, const std::string& turn) {
  const Trial trial = problem_.run(candidate, turn);
  Record& record = result_.records[candidate];
  record.seconds = trial.seconds;
  record.failure = trial.failure;
  result_.seconds += trial.seconds;
  ++result_.runs;
  if (trial.failure.empty()) return record.log_costs.emplace_back(std::log(trial.cost));
  if (candidate == problem_.baseline) throw base::system_failure("the command fails as it was given: " + trial.failure);
  return std::nullopt;
}

bool Ledger::verify(const Candidate& candidate) {
  if (problem_.verify && candidate != problem_.baseline && std::ranges::count(verified_, candidate) == 0) {
    const Trial trial = problem_.verify(verified_.emplace_back(candidate));
    result_.records[candidate].failure = trial.failure;
    result_.seconds += trial.seconds;
    ++result_.runs;
  }
  return !has_failed(candidate);
}

bool Ledger::has_failed(const Candidate& candidate) const {
  return has_run(candidate) && !result_.records.at(candidate).failure.empty();
}

double Ledger::typical_log_cost(const Candidate& candidate) const {
  return base::median(result_.records.at(candidate).log_costs);
}

double Ledger::expected_seconds(const Candidate& candidate, const Candidate& like) const {
  return has_run(candidate) ? result_.records.at(candidate).seconds
         : has_run(like)    ? result_.records.at(like).seconds
                            : 0;
}

double Ledger::noise() const {
  // A guess stands in until there are enough repeats. The median of |a − b| is 0.954 deviations, and ignores outliers.
  constexpr double kGuess = 0.06;
  constexpr double kWeightOfGuess = 3;
  const double seen = repeats_.empty() ? 0 : base::median(repeats_) / 0.954;
  const auto count = static_cast<double>(repeats_.size());
  return (kWeightOfGuess * kGuess + count * seen) / (kWeightOfGuess + count);
}

}  // namespace opscope::tune
