// A trace, filtered and summed up once, for all tables to share.
#pragma once

#include "analyze/cost/cost.h"
#include "analyze/sampling.h"
#include "analyze/time_budget.h"

namespace opscope::analyze {

// One phase of one context. Nothing is ever averaged across stages without saying so.
struct Stage {
  uint32_t context = model::kNone;
  Phase phase = Phase::kCompute;
  std::vector<uint32_t> steps;
  std::vector<uint32_t> totals;      // indexes into the profile's
  std::vector<uint32_t> copy_spans;  // its part of the profile's
  double rows_ns = 0;                // likewise
  int64_t graphs = 0;
  std::optional<int64_t> tokens;
  int64_t total_ns = 0;
  TimeBudget budget;
  double op_ns = 0;
  double device_op_ns = 0;
  double op_count = 0;
  std::map<model::StringId, int64_t> untimed_ns;  // of splits whose ops are not known, by backend

  // Whether it is the work that the user asked for, rather than getting ready for that.
  bool is_work() const { return phase >= Phase::kPrefill; }
  // Its tokens or, for want of those, its steps.
  double units() const { return static_cast<double>(tokens.value_or(static_cast<int64_t>(steps.size()))); }
};

// All runs of one op group in one stage. Counts and times are scaled up where splits were sampled.
struct OpTotal {
  uint32_t group = 0;
  uint32_t stage = 0;
  size_t samples = 0;
  double calls = 0;
  double total_ns = 0;
  double wait_ns = 0;     // at barriers, on average over the threads; or between an op's kernels
  double compile_ns = 0;  // within a declared kernel's calls
  double nested_ns = 0;   // in the ops within it
  int64_t least_ns = INT64_MAX;
  double experts = 0;  // summed over the calls
  uint32_t threads = 0;
  bool wait_known = false;
  bool on_device = false;
  model::Method method = model::Method::kHostClock;
  std::optional<Cost> cost;               // of all the calls; its bytes are NaN where a file gives shapes and no types
  const model::OpTally* tally = nullptr;  // if a file gave it with no timeline
};

class Profile {
 public:
  Profile(const model::Trace& trace, const Timeline& timeline, Filter filter);

  // Calls `visit(total's index, op, weight, split)` for every op that the filter admits.
  template <class Visitor>
  void for_each_op(Visitor&& visit) const {
    for (size_t index = 0; index < trace.splits.size(); ++index) {
      const Weight weight = weighting.weights[index];
      if (weight.calls == 0) continue;
      const model::Split& split = trace.splits[index];
      const uint32_t stage = stage_of_span(split.span);
      for (const model::Span& op : trace.ops_of(split)) {
        const uint32_t total = total_of(op.subject, stage);
        if (total != model::kNone && filter.admits_time(op.start_ns)) visit(total, op, weight, split);
      }
    }
  }

  // kNone if the filter leaves the span's step out.
  uint32_t stage_of_span(uint32_t span) const {
    return timeline.step_of[span] == model::kNone ? model::kNone : stage_of_step[timeline.step_of[span]];
  }
  const model::OpGroup& group_of(const OpTotal& total) const { return trace.groups[total.group]; }
  // The index of the total that the call counts in; kNone if the filter leaves it out.
  uint32_t total_of(const model::KernelCall& call) const;
  std::optional<int> layer_of(const model::OpGroup& group) const;
  // `decode`, or `decode of context 2` if the run has several.
  std::string stage_name(const Stage& stage) const;
  bool has_several_contexts() const;
  // Loading is a phase like any other, but its time and copies are in the tables of ops only on request.
  bool counts_in_rows(const Stage& stage) const { return stage.phase != Phase::kLoad || !filter.phases.empty(); }

  const model::Trace& trace;
  const Timeline& timeline;
  const Filter filter;
  std::vector<Stage> stages;  // in order of their first step
  std::vector<uint32_t> stage_of_step;
  std::vector<TimeBudget> step_budgets;
  Weighting weighting;
  std::vector<OpTotal> totals;
  std::vector<uint32_t> copy_spans;
  double rows_ns = 0;  // what shares are shares of

 private:
  void find_stages();
  void weigh();
  void add_up_ops();
  void add_up_rows();
  void add_tallies(const std::vector<bool>& admitted);

  uint32_t total_of(uint32_t group, uint32_t stage) const {
    const auto found = std::ranges::lower_bound(totals_of_group_[group], std::pair(stage, 0U));
    return found != totals_of_group_[group].end() && found->first == stage ? found->second : model::kNone;
  }

  std::vector<std::vector<std::pair<uint32_t, uint32_t>>> totals_of_group_;  // pairs of stage and total, sorted
  mutable std::map<uint32_t, std::vector<std::optional<int>>> layers_of_family_;
};

}  // namespace opscope::analyze
