// The size of each change between two sides, and how sure it is.
#pragma once

#include "analyze/diff/diff.h"
#include "analyze/diff/matching.h"
#include "analyze/diff/pairing.h"
#include "base/statistics.h"

namespace opscope::analyze {

// Fresh processes differ by about this much, through where their memory and threads happen to lie. One run cannot
// show it, since all its tokens share those accidents.
constexpr double kAssumedRunNoise = 0.03;

// One side of one pairing.
struct Sample {
  std::vector<Measures> runs;
  std::vector<double> totals_ns;  // per token
  double relative_noise = 0;      // for a single run

  // Of one value for each run.
  base::Estimate estimate(const std::vector<double>& values) const;
};

// What one side's ops say.
struct SideSamples {
  std::map<std::string, std::vector<Sample>> by_key;  // one for each pairing
  std::vector<Note> notes;                            // on its runs
};

// In a pairing's list of stages, this side's captures start at `first_capture`.
SideSamples take_samples(const DiffSide& side, size_t first_capture, const std::vector<Pairing>& pairings,
                         const std::vector<std::string>& keys);

struct Change {
  std::string name;
  base::Estimate a;
  base::Estimate b;
  std::string detail;
  std::optional<base::Interval> against_rest = {};  // as a fraction, with each run's overall speed divided out

  base::Interval interval() const { return base::difference(a, b); }
  bool stands_out() const;
  std::string verdict() const;
};

// Where requests shared batches: the time per token of decoding as one of them saw it, stalls included. There is one
// for each model that all the runs have.
std::vector<Change> changes_per_request(const DiffSide& a, const DiffSide& b);

// Largest first.
std::vector<Change> changes_by_row(const Sample& a, const Sample& b);

}  // namespace opscope::analyze
