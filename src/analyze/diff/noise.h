// How far a run's times may be off by chance, and whether something else disturbed it.
#pragma once

#include "analyze/diff/matching.h"
#include "base/statistics.h"

namespace opscope::analyze {

// Fresh processes differ by at least this much, through where their memory and threads happen to lie. One run cannot
// show it, since all its tokens share those accidents.
constexpr double kAssumedRunNoise = 0.03;
// Small ops vary by up to a third between processes, which is about this share of their phase.
constexpr double kRowNoiseAsShareOfPhase = 0.003;

// The further relative noise of a run on the CPU. A short one has one clock speed and one set of neighbours from start
// to end, and shows nothing of others.
double noise_of_cpu_run(double duration_ns);

// One run's part in one pairing. Times are per token.
struct RunSample {
  size_t number = 1;  // on its side
  Measures rows;
  double total_ns = 0;
  double relative_noise = kAssumedRunNoise;
  bool had_rivals = false;  // other programs took its cores
};

RunSample sample_of(const Profile& profile, const Stage& stage, Measures rows);

// One side of one pairing. With several runs, their spread is the noise. With one, the noise has to be guessed from
// within the run, and the guess errs on the side of "within noise".
struct Sample {
  std::vector<RunSample> runs;

  // To be compared with the other side's.
  base::Estimate estimate_total(const Sample& other) const;
  // `of_runs` has the row's measure in each run.
  base::Estimate estimate_row(const std::vector<Measure>& of_runs) const;

  // The numbers of the runs that had rivals, or that were far slower than the others.
  std::vector<size_t> disturbed_runs() const;
  // Returns false, and keeps them, if too few would be left.
  bool leave_out(const std::vector<size_t>& numbers);
};

// From one value of each run, with this noise if there is only one.
base::Estimate estimate_from_runs(const std::vector<double>& values, double relative_noise);

}  // namespace opscope::analyze
