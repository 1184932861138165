// Runs the hottest ops of a profile again, and reports on them.
#pragma once

#include "rerun/measure.h"
#include "table/report.h"

namespace opscope::rerun {

struct BenchRequest {
  size_t most_cases = 5;
  Effort effort = {};
  // The build to measure, or the baseline and its rival, for the process that ran a case.
  std::function<std::vector<Build>(const model::Process&)> builds_for = {};
  std::function<void(std::string_view what, double done)> progress = {};
};

struct Benched {
  table::Report report;
  bool has_failed = false;  // two builds' results differ, or a build could not run an op
};

// Throws if no op could be run.
Benched bench(const analyze::Profile& profile, const BenchRequest& request);

}  // namespace opscope::rerun
