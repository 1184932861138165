#include "analyze/pieces/time_budget.h"

#include <algorithm>

namespace opscope::analyze {
namespace {

using model::SpanKind;

std::optional<Activity> activity_of(const model::Trace& trace, const model::Span& span) {
  switch (span.kind) {
    case SpanKind::kSplit: return trace.splits[span.split()].on_device ? Activity::kDeviceSplit : Activity::kHostSplit;
    case SpanKind::kCopy: return Activity::kCopy;
    case SpanKind::kGraph: return Activity::kInGraph;
    case SpanKind::kCall: return Activity::kInCall;
    case SpanKind::kTask:
      if (trace.name_of(span) == model::task::kGraphBuilding) return Activity::kInCall;
      return trace.name_of(span) == model::task::kSampling ? std::optional(Activity::kSampling) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

void TimeBudget::add(const TimeBudget& other) {
  for (size_t i = 0; i < kActivityCount; ++i) activity_ns[i] += other.activity_ns[i];
  graph_ns += other.graph_ns;
}

std::vector<ActivityCursor> ActivityCursor::of_threads(const model::Trace& trace, const Timeline& timeline) {
  std::vector<ActivityCursor> cursors(trace.tracks.size());
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    const model::Span& span = trace.spans[i];
    const std::optional<Activity> activity = activity_of(trace, span);
    if (!activity || timeline.step_of[i] == model::kNone) continue;
    std::vector<Edge>& edges = cursors[trace.spans[timeline.steps[timeline.step_of[i]].span].track].edges_;
    edges.push_back({span.start_ns, *activity, 1});
    edges.push_back({span.end_ns(), *activity, -1});
  }
  for (ActivityCursor& cursor : cursors) std::ranges::sort(cursor.edges_, {}, &Edge::time_ns);
  return cursors;
}

Activity ActivityCursor::advance_to(int64_t ns) {
  for (; next_ < edges_.size() && edges_[next_].time_ns <= ns; ++next_)
    open_[static_cast<size_t>(edges_[next_].activity)] += edges_[next_].change;
  return static_cast<Activity>(std::ranges::find_if(open_, [](int count) { return count > 0; }) - open_.begin());
}

std::vector<TimeBudget> budget_steps(const model::Trace& trace, const Timeline& timeline, const Filter& filter) {
  std::vector<ActivityCursor> cursors = ActivityCursor::of_threads(trace, timeline);
  std::vector<TimeBudget> budgets;
  budgets.reserve(timeline.steps.size());
  for (const Step& step : timeline.steps) {
    ActivityCursor& cursor = cursors[trace.spans[step.span].track];
    TimeBudget& budget = budgets.emplace_back();
    for (int64_t now_ns = step.start_ns; now_ns < step.end_ns;) {
      const Activity activity = cursor.advance_to(now_ns);
      const int64_t until_ns = std::min(cursor.next_change_ns(), step.end_ns);
      const int64_t length_ns = filter.clipped_ns(now_ns, until_ns);
      budget.activity_ns[static_cast<size_t>(activity)] += length_ns;
      if (cursor.is_in_graph()) budget.graph_ns += length_ns;
      now_ns = until_ns;
    }
  }
  return budgets;
}

}  // namespace opscope::analyze
