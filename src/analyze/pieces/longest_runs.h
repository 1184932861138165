// The single runs that took longest: of kernels where those were timed, else of ops and copies.
#pragma once

#include "analyze/pieces/selection.h"

namespace opscope::analyze {

// A text that is empty is not known.
struct LongRun {
  std::string name;
  std::string kernel;
  std::string backend;
  std::string tensor;
  std::string shape;
  std::optional<int64_t> start_ns;
  int64_t duration_ns = 0;
};

std::vector<LongRun> longest_runs_of(const Selection& selection, size_t count);
LongRun run_of_op(const model::Catalog& catalog, const model::OpGroup& group, int64_t duration_ns);
// Leaves the longest first, and of equals the one that stood earlier.
void keep_longest(std::vector<LongRun>& runs, size_t count);

}  // namespace opscope::analyze
