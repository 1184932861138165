// The size of each change between two sides, and how sure it is.
#pragma once

#include "analyze/diff/diff.h"
#include "analyze/diff/noise.h"
#include "analyze/diff/pairing.h"

namespace opscope::analyze {

// What one side's ops say.
struct SideSamples {
  std::map<std::string, std::vector<Sample>> by_key;  // one for each pairing
  std::vector<Note> notes;                            // on its runs
};

// In a pairing's list of stages, this side's captures start at `first_capture`.
SideSamples take_samples(const DiffSide& side, size_t first_capture, const std::vector<Pairing>& pairings,
                         const std::vector<std::string>& keys);

struct Difference {
  std::string name;
  base::Estimate a;
  base::Estimate b;
  std::string detail;
  bool is_on_one_side = false;                      // an op that the other side never ran
  double error_rate = 0.05;                         // how often its intervals may miss
  std::optional<base::Interval> against_rest = {};  // as a fraction, with each run's overall speed divided out

  double by_ns() const { return b.value - a.value; }
  base::Interval interval() const { return base::difference(a, b, error_rate); }
  bool is_beyond_noise() const { return is_on_one_side || interval().excludes_zero(); }
  bool stands_out() const;
  std::string verdict() const;
};

// Of 78 rows that are each tested at 5%, four would be called changed by chance. So the rows share one error rate, each
// by its part of the time (a weighted Bonferroni correction), which leaves the large ops nearly all their sensitivity.
// This also puts the largest change first.
void share_error_rate(std::vector<Difference>& rows);

// Where requests shared batches: the time per token of decoding as one of them saw it, stalls included. There is one
// for each model that all the runs have.
std::vector<Difference> changes_per_request(const DiffSide& a, const DiffSide& b);

// Largest first.
std::vector<Difference> changes_by_row(const Sample& a, const Sample& b);

}  // namespace opscope::analyze
