// The part of one piece of a run that a filter admits.
#pragma once

#include "analyze/cost/cost.h"
#include "analyze/pieces/filter.h"
#include "analyze/pieces/sampling.h"
#include "base/chains.h"

namespace opscope::analyze {

// Its stages and cohorts are numbered for this piece alone.
class Selection {
 public:
  Selection(std::shared_ptr<const model::Trace> piece, Timeline timeline, const Filter& filter);

  // kNone if the span's step is left out, or it has none.
  uint32_t stage_of_span(model::SpanId span) const {
    return timeline.step_of[span] == model::kNone ? model::kNone : stage_of_step[timeline.step_of[span]];
  }
  // Whether it is this piece's to count, whatever the filter says.
  bool owns(model::SpanId span) const {
    return timeline.step_of[span] == model::kNone ? trace.owns(span) : timeline.steps[timeline.step_of[span]].is_own;
  }
  // kNone also if it lies outside the filter's time.
  uint32_t stage_of(const model::Split& split) const { return stage_of_split_[trace.splits.id_of(split)]; }
  uint32_t cohort_of(const model::Split& split) const { return cohorts.of_split[trace.splits.id_of(split)]; }
  bool counts_copy(model::SpanId span) const {
    return std::ranges::binary_search(copy_spans, span, std::less<uint32_t>());
  }
  // Of a split that has a stage.
  bool admits(const model::Span& op) const { return admitted_groups_[op.group()] && filter.admits_time(op.start_ns); }
  bool admits(const model::KernelCall& call) const {
    const model::Split& split = trace.splits[call.split];
    return stage_of(split) != model::kNone && admits(trace.ops[split.first_op]);
  }

  bool attends_to_cache(model::GroupId group) const { return attending_groups_[group] != 0; }
  Occupancy occupancy_of(const model::Span& op, const model::Split& split) const {
    return {static_cast<double>(op.experts),
            attends_to_cache(op.group()) ? live_keys_[trace.splits.id_of(split)] : LiveKeys()};
  }

  // Calls `visit(op, split)`.
  template <class Visitor>
  void for_each_op(Visitor&& visit) const {
    for (const model::Split& split : trace.splits) {
      if (stage_of(split) == model::kNone) continue;
      for (const model::Span& op : trace.ops_of(split)) {
        if (admits(op)) visit(op, split);
      }
    }
  }

  const std::shared_ptr<const model::Trace> piece;
  const model::Trace& trace;
  const Timeline timeline;
  const Filter& filter;
  const ColdCalls cold_calls{trace, timeline};
  std::vector<std::pair<model::ContextId, Phase>> stages;  // in order of their first step
  std::vector<uint32_t> stage_of_step;
  std::vector<model::SpanId> copy_spans;  // in order
  Cohorts cohorts;

 private:
  std::vector<uint32_t> stage_of_split_;
  std::vector<uint8_t> admitted_groups_;
  std::vector<uint8_t> attending_groups_;
  std::vector<LiveKeys> live_keys_;  // for each split
};

// Numbers pairs of an op's group and some other key, quickly enough to be asked for every op.
class GroupNumbering {
 public:
  // A pair that is new gets the next number.
  uint32_t number_of(model::GroupId group, uint64_t key) {
    const uint32_t known = numbers_of_group_.find(group, [&](uint32_t number) { return keys_[number] == key; });
    if (known != base::Chains::kEnd) return known;
    numbers_of_group_.add(group, static_cast<uint32_t>(keys_.size()));
    keys_.push_back(key);
    return static_cast<uint32_t>(keys_.size() - 1);
  }

 private:
  base::Chains numbers_of_group_;
  std::vector<uint64_t> keys_;
};

}  // namespace opscope::analyze
