// How far the ops' times may be off because only a sample of the splits was timed.
#pragma once

#include "analyze/pieces/sampling.h"

namespace opscope::analyze {

// Of an op's share in each sample.
struct ShareSums {
  double sum = 0;
  double sum_of_squares = 0;

  void add(const ShareSums& other) { *this = {sum + other.sum, sum_of_squares + other.sum_of_squares}; }
};
using OpShares = std::map<std::pair<uint32_t, std::string>, ShareSums>;  // by cohort and the op's name

// The largest half-width of a 95% interval among the ops above 2%, as a fraction of that op's time. Nothing if no split
// was estimated, or if no cohort has two samples to show how they scatter.
std::optional<double> sampling_error(const std::vector<Cohort>& cohorts, const std::vector<model::Weight>& weights,
                                     const OpShares& shares);

}  // namespace opscope::analyze
