// One phase of one context. Nothing is ever averaged across stages without saying so.
#pragma once

#include "analyze/devices/device_sums.h"
#include "analyze/pieces/op_sums.h"
#include "analyze/pieces/time_budget.h"
#include "base/statistics.h"
#include "base/thinned.h"

namespace opscope::analyze {

struct StepSample {
  size_t number = 0;  // in its stage, from 0
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::optional<int64_t> tokens;
  std::optional<int64_t> depth;
  TimeBudget budget;
  bool is_early = false;
  std::optional<OpsOfStep> ops;  // whose names are the profile's `op_names`

  // Takes in a later graph of the same step.
  void extend(const StepSample& later);
  // What its times are divided by to be per token.
  double units() const { return static_cast<double>(std::max<int64_t>(tokens.value_or(1), 1)); }
};

// What is known of a stage's steps one by one. Counts, extremes and means are of all of them.
struct StepSeries {
  // A run with no more steps in a stage keeps every one in each list.
  static constexpr size_t kMostKept = 8192;

  void add(StepSample step, bool for_page);
  size_t count() const { return spread.count(); }

  base::Thinned<StepSample> spread;    // evenly over the stage, and without their ops
  base::Thinned<StepSample> with_ops;  // likewise, among those whose ops were all timed
  // Only for the page: the slowest among each few neighbours, and the times during which one step followed another.
  base::Thinned<StepSample> slowest{
      [](const StepSample& a, const StepSample& b) { return a.duration_ns > b.duration_ns; }};
  std::vector<model::TimeRange> stretches;
  int64_t shortest_pause_ns = 0;  // that parts two stretches

  base::Distribution durations_ns;
  std::vector<int64_t> first_durations_ns;
  std::optional<DepthRange> depths;
  int64_t first_start_ns = 0;
  int64_t last_end_ns = 0;
  int64_t last_tokens = 0;
};

struct SplitCounts {
  double timed = 0;
  double estimated = 0;  // that sampling passed over, and that the timed ones stand in for
};

// How one device spent a stage.
struct DeviceTime {
  model::StringId backend{};
  bool is_in_tensor_split = false;
  double in_splits_ns = 0;
  std::optional<double> busy_ns;  // in which any of its ops ran; unknown if those were not timed
  // What was on the critical path meanwhile. It adds up to the stage's time, with `busy_ns` or else `in_splits_ns`.
  TimeByPart waited_ns;

  double load_ns() const { return busy_ns.value_or(in_splits_ns); }
};

struct Stage {
  model::ContextId context;
  Phase phase;
  model::ProcessId process = 0;
  StepSeries steps = {};
  int64_t graphs = 0;
  std::optional<int64_t> tokens = {};  // as in a step; unknown if any step's are
  std::optional<int64_t> computed_tokens = {};
  int64_t total_ns = 0;
  int64_t drafting_ns = 0;  // that a draft model worked for it, in a stage of its own
  TimeBudget budget = {};

  std::vector<uint32_t> totals = {};  // its part of the profile's
  std::vector<uint32_t> copies = {};  // likewise
  double rows_ns = 0;                 // likewise
  double op_ns = 0;                   // without the next
  double cold_ns = 0;                 // that cold calls took beyond the usual
  double device_op_ns = 0;
  double op_count = 0;
  SplitCounts host_splits = {};
  SplitCounts device_splits = {};
  double compile_between_kernels_ns = 0;
  std::map<model::StringId, int64_t> untimed_ns = {};           // of splits whose ops are not known, by backend
  std::map<uint32_t, std::vector<double>> thread_work_ns = {};  // each thread's, by how many a split had

  std::vector<DeviceTime> devices = {};  // in the order of their layers or shares
  TimeByPart path_ns = {};               // adds up to `total_ns`, if it has devices
  bool works_in_parallel = false;        // on several devices or streams, so that its ops' times cannot be added up

  double on_path_ns(PathPart::Kind kind) const {
    double ns = 0;
    for (const auto& [part, part_ns] : path_ns) ns += part.kind == kind ? part_ns : 0;
    return ns;
  }
  // Whether it is the work that the user asked for, rather than getting ready for that.
  bool is_work() const { return phase.kind() >= Phase::kPrefill; }
  // The time that users waited for its tokens.
  int64_t waited_ns() const { return total_ns + drafting_ns; }
  bool has_unknown_tokens() const { return computed_tokens && !tokens; }
  // At its median step, which a cold start or a pause does not move. Nothing if there are too few steps to tell.
  std::optional<double> median_tokens_per_second() const;
  // Its tokens or, for want of those, its steps.
  double units() const { return static_cast<double>(tokens.value_or(static_cast<int64_t>(steps.count()))); }
};

}  // namespace opscope::analyze
