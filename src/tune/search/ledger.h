// Runs candidates for a search, and keeps account of their results, the noise and the time.
#pragma once

#include <cmath>

#include "tune/search/search.h"

namespace opscope::tune {

class Ledger {
 public:
  Ledger(const SearchProblem& problem, SearchResult& result) : problem_(problem), result_(result) {}

  // The logarithm of its cost; nothing if it failed.
  std::optional<double> run(const Candidate& candidate, const std::string& turn);
  bool verify(const Candidate& candidate);
  bool has_failed(const Candidate& candidate) const;
  bool has_run(const Candidate& candidate) const { return result_.records.contains(candidate); }
  // Of its runs so far, which must exist.
  double typical_log_cost(const Candidate& candidate) const;

  double seconds_left() const { return problem_.budget_seconds - result_.seconds; }
  double budget_seconds() const { return problem_.budget_seconds; }
  // One that has not run is taken to last as long as `like`.
  double expected_seconds(const Candidate& candidate, const Candidate& like) const;

  // The standard deviation of one run's log cost, from successive runs of the same candidate.
  void add_repeat(double difference) { repeats_.push_back(std::abs(difference)); }
  double noise() const;

 private:
  const SearchProblem& problem_;
  SearchResult& result_;
  std::vector<double> repeats_;
  std::vector<Candidate> verified_;
};

// Past this gain, whether anything helps is settled, and telling near ties apart is not worth many runs.
constexpr double kClearGain = 0.2;
constexpr size_t kRoundsAfterClearGain = 5;

struct RaceRules {
  std::string name;
  size_t max_rounds = SIZE_MAX;
  double reserved_seconds = 0;
};

struct RaceResult {
  std::vector<Candidate> ranking;  // those that did not fail, the best first
  bool ran_out_of_time = false;
};

// Runs the field in rounds, dropping those that fall behind. The first is the one to beat.
RaceResult race(Ledger& ledger, const std::vector<Candidate>& field, const RaceRules& rules);

// Holds `result.winner` against the baseline in fresh pairs of runs. Returns false if it failed in one.
bool confirm(Ledger& ledger, const Candidate& baseline, SearchResult& result);

}  // namespace opscope::tune
