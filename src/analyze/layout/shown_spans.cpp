#include "analyze/layout/shown_spans.h"

#include "analyze/pieces/scope_sums.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::SpanKind;

// For each span, whether the filter's phases and contexts admit it.
std::vector<bool> spans_in_chosen_stages(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  const Filter& filter = selection.filter;
  std::vector<bool> chosen(trace.spans.size(), filter.phases.empty() && filter.contexts.empty());
  if (!filter.phases.empty() && filter.contexts.empty()) {
    const std::vector<bool> scopes = admitted_scopes(selection);
    for (size_t i = 0; i < scopes.size(); ++i) chosen[trace.scopes[i].span] = scopes[i];
  }
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    if (selection.timeline.step_of[index] != kNone) chosen[index] = selection.stage_of_span(index) != kNone;
  }
  return chosen;
}

bool is_hidden(const Selection& selection, model::SpanId id) {
  const model::Span& span = selection.trace.spans[id];
  if (span.kind == SpanKind::kSplit) return selection.trace.splits[span.split()].is_implied;
  return span.kind == SpanKind::kCopy && selection.filter.picks_rows() && !selection.counts_copy(id);
}

}  // namespace

std::vector<ShownSpan> shown_spans_of(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  const std::vector<bool> chosen = spans_in_chosen_stages(selection);
  std::vector<ShownSpan> shown;
  shown.reserve(trace.spans.size() + trace.ops.size() + trace.kernel_runs.size());
  std::vector<uint32_t> place_of_span(trace.spans.size(), kNone);
  for (uint32_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    if (!chosen[index] || !selection.filter.window().touches(span.start_ns, span.end_ns()) || !selection.owns(index) ||
        is_hidden(selection, index))
      continue;
    place_of_span[index] = static_cast<uint32_t>(shown.size());
    shown.push_back({&span, nullptr, span.parent == kNone ? kNone : place_of_span[span.parent]});
  }
  selection.for_each_op([&](const model::Span& op, const model::Split& split) {
    const auto place = static_cast<uint32_t>(shown.size());
    shown.push_back({&op, &split, place_of_span[split.span], Level::kOps});
    for (const model::Span& kernel : trace.kernel_runs_of(op))
      shown.push_back({&kernel, &split, place, Level::kKernels});
  });
  return shown;
}

}  // namespace opscope::analyze
