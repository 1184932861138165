// What changed between two sets of runs, by how much, and whether it is more than noise.
#pragma once

#include "analyze/report.h"

namespace opscope::analyze {

struct DiffInput {
  std::string name;
  model::Trace trace;
  Timeline timeline;
};
using DiffSide = std::vector<DiffInput>;

struct DiffOptions {
  std::string by = "op";
  Filter filter;
  std::optional<size_t> top;
  std::optional<double> fail_above;  // a fraction
  double tolerance = 0.01;           // for tensors, in captures with numerics
};

struct Diff {
  Report report;
  bool failed = false;  // some phase is slower than the threshold allows, by more than noise
};

// Throws if the sides have no phase in common.
Diff make_diff(const DiffSide& a, const DiffSide& b, const DiffOptions& options);

// What differs in commands, variables, versions, hardware and placement.
Table setup_differences(const DiffInput& a, const DiffInput& b);

}  // namespace opscope::analyze
