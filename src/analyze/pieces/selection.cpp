#include "analyze/pieces/selection.h"

#include "analyze/pieces/live_keys.h"

namespace opscope::analyze {

using model::kNone;

Selection::Selection(std::shared_ptr<const model::Trace> its_piece, Timeline its_timeline, const Filter& its_filter)
    : piece(std::move(its_piece)), trace(*piece), timeline(std::move(its_timeline)), filter(its_filter) {
  std::map<std::pair<uint32_t, Phase>, uint32_t> known;
  for (const Step& step : timeline.steps) {
    uint32_t& stage = stage_of_step.emplace_back(kNone);
    if (!step.is_own || !filter.admits(step, timeline)) continue;
    const auto [entry, is_new] = known.try_emplace({step.context, step.phase}, stages.size());
    if (is_new) stages.emplace_back(step.context, step.phase);
    stage = entry->second;
  }
  for (const model::Split& split : trace.splits) {
    const model::Span& span = trace.spans[split.span];
    stage_of_split_.push_back(filter.window().touches(span.start_ns, span.end_ns()) ? stage_of_span(split.span)
                                                                                    : kNone);
  }
  for (const model::OpGroup& group : trace.groups) {
    admitted_groups_.push_back(!filter.picks_rows() || filter.admits(trace, group) ? 1 : 0);
    attending_groups_.push_back(analyze::attends_to_cache(trace, group) ? 1 : 0);
  }
  live_keys_ = live_keys_of_splits(trace, timeline);
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    if (span.kind != model::SpanKind::kCopy || stage_of_span(index) == kNone) continue;
    if (filter.counts_in_rows(stages[stage_of_span(index)].second) && filter.admits_time(span.start_ns) &&
        (!filter.picks_rows() || filter.admits(trace, trace.copies[span.copy()])))
      copy_spans.push_back(index);
  }
  cohorts = find_cohorts(trace, cold_calls, stage_of_split_, live_keys_, filter.window());
}

}  // namespace opscope::analyze
