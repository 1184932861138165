// Finds the cheapest combination of values from noisy, drifting measurements. It starts no program and reads no clock,
// so the same measurements always lead to the same steps.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/statistics.h"

namespace opscope::tune {

// The index of a value for each flag.
using Candidate = std::vector<size_t>;

struct Trial {
  double cost = 0;      // a time; only ratios matter
  std::string failure;  // why the candidate is unusable, if it is
  double seconds = 0;   // of the budget
};

// What is expected of a candidate before it has run.
struct Forecast {
  std::optional<base::Interval> log_cost;  // relative to other forecasts only
  std::string why_it_cannot_run;
};

struct SearchProblem {
  std::vector<size_t> value_counts;
  Candidate baseline;
  double budget_seconds = 0;
  // `turn` names the step, and comes only once for each candidate.
  std::function<Trial(const Candidate&, const std::string& turn)> run;
  // Optional: a further test of any candidate that is about to take the lead.
  std::function<Trial(const Candidate&)> verify = {};
  // Optional: brings the other flags into line with the one that has just changed.
  std::function<Candidate(Candidate, size_t changed)> settle = {};
  // Optional, and first called after the baseline's first run. It foresees the effect of `foreseen_flags` only.
  std::function<Forecast(const Candidate&)> forecast = {};
  std::vector<size_t> foreseen_flags = {};
};

struct Record {
  std::vector<double> log_costs;
  std::string failure;
  double seconds = 0;  // of its last run
};

enum class Outcome : uint8_t {
  kGain,
  kNoGain,
  kUndecided,  // the budget ran out
};

struct SearchResult {
  Outcome outcome = Outcome::kNoGain;
  Candidate winner;  // the baseline, unless another was held against it
  // From the confirming runs alone: the logarithm of how many times faster the winner is, and each one's cost.
  std::optional<base::Interval> log_speedup;
  double baseline_cost = 0;
  double winner_cost = 0;
  size_t pairs = 0;

  bool was_cut_short = false;
  size_t runs = 0;
  double seconds = 0;
  std::map<Candidate, Record> records;
  std::map<Candidate, std::string> skipped;  // on their forecast alone, and why
};

// Throws if the baseline fails.
SearchResult search(const SearchProblem& problem);

}  // namespace opscope::tune
