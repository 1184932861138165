// What changed between two sets of runs, by how much, and whether it is more than noise.
#pragma once

#include "analyze/report.h"
#include "analyze/summing/filtered_run.h"

namespace opscope::analyze {

// Which steps are compared depends on all the runs. So each is read twice: here without its ops, which is quick, and
// later for the ops of those steps.
struct DiffInput {
  explicit DiffInput(FilteredRun its_run) : run(std::move(its_run)), outline(run.sum_up({.ops = false})) {}

  FilteredRun run;
  Profile outline;
};
using DiffSide = std::vector<DiffInput>;

struct DiffOptions {
  std::vector<std::string> keys = {"op"};  // to group by; each gives a diff of its own
  std::optional<size_t> top = {};
  std::optional<double> fail_above = {};  // a fraction
  double tolerance = 0.01;                // for tensors, in captures with numerics
};

struct Diff {
  Report report;
  bool failed = false;        // some phase is slower than the threshold allows, by more than noise
  bool is_too_noisy = false;  // other programs disturbed the runs so much that some phase may be
};

// One for each key. Throws if the sides have no phase in common.
std::vector<Diff> make_diffs(const DiffSide& a, const DiffSide& b, const DiffOptions& options);

// What differs in commands, variables, versions, hardware and placement.
Table setup_differences(const Profile& a, const Profile& b);

}  // namespace opscope::analyze
