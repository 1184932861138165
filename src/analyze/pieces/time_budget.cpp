#include "analyze/pieces/time_budget.h"

#include <algorithm>

namespace opscope::analyze {
namespace {

using model::SpanKind;

struct Edge {
  int64_t time_ns;
  Activity activity;
  int8_t change;
};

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

// Sweeps one thread's edges, with those of the device work that it queued, through that thread's steps. Queued work
// may run on into the next step, so edges are not kept by step.
void sweep(std::vector<Edge>& edges, std::span<const uint32_t> steps, const Timeline& timeline, const Filter& filter,
           std::vector<TimeBudget>& budgets) {
  std::ranges::sort(edges, {}, &Edge::time_ns);
  std::array<int, kActivityCount> open{};
  open.back() = 1;
  auto edge = edges.begin();
  for (const uint32_t index : steps) {
    const Step& step = timeline.steps[index];
    for (int64_t now_ns = step.start_ns; now_ns < step.end_ns;) {
      for (; edge != edges.end() && edge->time_ns <= now_ns; ++edge)
        open[static_cast<size_t>(edge->activity)] += edge->change;
      const int64_t until_ns = edge == edges.end() ? step.end_ns : std::min(edge->time_ns, step.end_ns);
      const int64_t length_ns = filter.clipped_ns(now_ns, until_ns);
      const auto first_open = std::ranges::find_if(open, [](int count) { return count > 0; }) - open.begin();
      budgets[index].activity_ns[static_cast<size_t>(first_open)] += length_ns;
      if (open[static_cast<size_t>(Activity::kInGraph)] > 0) budgets[index].graph_ns += length_ns;
      now_ns = until_ns;
    }
  }
}

}  // namespace

void TimeBudget::add(const TimeBudget& other) {
  for (size_t i = 0; i < kActivityCount; ++i) activity_ns[i] += other.activity_ns[i];
  graph_ns += other.graph_ns;
}

std::vector<TimeBudget> budget_steps(const model::Trace& trace, const Timeline& timeline, const Filter& filter) {
  const auto thread_of = [&](uint32_t step) { return trace.spans[timeline.steps[step].span].track; };
  std::vector<std::vector<Edge>> edges(trace.tracks.size());
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    const model::Span& span = trace.spans[i];
    const std::optional<Activity> activity = activity_of(trace, span);
    if (!activity || timeline.step_of[i] == model::kNone) continue;
    std::vector<Edge>& list = edges[thread_of(timeline.step_of[i])];
    list.push_back({span.start_ns, *activity, 1});
    list.push_back({span.end_ns(), *activity, -1});
  }
  std::vector<std::vector<uint32_t>> steps(trace.tracks.size());
  for (uint32_t step = 0; step < timeline.steps.size(); ++step) steps[thread_of(step)].push_back(step);

  std::vector<TimeBudget> budgets(timeline.steps.size());
  for (size_t thread = 0; thread < edges.size(); ++thread)
    sweep(edges[thread], steps[thread], timeline, filter, budgets);
  return budgets;
}

}  // namespace opscope::analyze
