#include "analyze/phases/timeline.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "analyze/phases/draft_steps.h"
#include "analyze/phases/llama_phases.h"
#include "analyze/phases/marked_phases.h"
#include "analyze/phases/program_phases.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::SpanKind;

bool is_interrupted(const model::Trace& trace, const Step& step, int64_t until_ns) {
  if (until_ns - step.end_ns > kIdleNs) return true;
  for (auto mark = std::ranges::lower_bound(trace.marks, step.start_ns, {}, &model::Mark::time_ns);
       mark != trace.marks.end() && mark->time_ns <= until_ns; ++mark) {
    if (mark->context == step.context && mark->context != kNone) return true;
  }
  return false;
}

// For each track, the track of the thread that stands for it.
//
// Go, and any pool of workers, moves one line of work from thread to thread. A token's step would then reach to the
// next token that happens to run on the same thread, across those in between. So the threads of a process count as one
// if no two of them ever compute a graph at the same time.
std::vector<uint16_t> merge_threads_that_take_turns(const model::Trace& trace) {
  std::vector<const model::Span*> graphs;
  for (const model::Span& span : trace.spans) {
    if (span.kind == SpanKind::kGraph) graphs.push_back(&span);
  }
  std::ranges::sort(graphs, {}, &model::Span::start_ns);
  struct Turns {
    const model::Span* latest = nullptr;  // to end
    bool overlap = false;
  };
  std::map<uint32_t, Turns> of_process;
  for (const model::Span* graph : graphs) {
    const model::ProcessId process = trace.tracks[graph->track].process;
    auto& [latest, overlap] = of_process[process];
    overlap = overlap || (latest && latest->track != graph->track && graph->start_ns < latest->end_ns());
    // A graph in the margin after a piece may lack the record of its end, and then seems to last as long as the piece.
    const bool end_is_known = graph->start_ns < trace.own_time_of(process).until_ns;
    if (end_is_known && (!latest || graph->end_ns() > latest->end_ns())) latest = graph;
  }
  std::vector<uint16_t> merged(trace.tracks.size());
  std::iota(merged.begin(), merged.end(), uint16_t{0});
  for (const model::Span* graph : graphs) {
    const Turns& turns = of_process[trace.tracks[graph->track].process];
    if (turns.latest && !turns.overlap) merged[graph->track] = turns.latest->track;
  }
  return merged;
}

// The thread that a span belongs to. A copy that ran on a device's queue has left its thread's track.
std::vector<uint16_t> threads_of_spans(const model::Trace& trace) {
  const std::vector<uint16_t> merged = merge_threads_that_take_turns(trace);
  std::vector<uint16_t> threads(trace.spans.size());
  for (size_t i = 0; i < threads.size(); ++i) {
    const uint16_t track = trace.spans[i].track;
    threads[i] = trace.tracks[track].on_device && i > 0 ? threads[i - 1] : merged[track];
  }
  return threads;
}

// Declared scopes may be around many steps, and are then part of none. So is a copy that sets off a lazy graph.
std::vector<bool> spans_outside_steps(const model::Trace& trace) {
  std::vector<bool> outside(trace.spans.size());
  if (trace.scopes.empty()) return outside;
  std::vector<bool> holds_graph(trace.spans.size());
  for (size_t i = trace.spans.size(); i-- > 0;) {
    const model::Span& span = trace.spans[i];
    if (span.parent != kNone && (span.kind == SpanKind::kGraph || holds_graph[i])) holds_graph[span.parent] = true;
  }
  for (const model::Scope& scope : trace.scopes)
    outside[scope.span] = scope.kind != model::ScopeKind::kCopy || holds_graph[scope.span];
  return outside;
}

bool builds_graph(const model::Trace& trace, uint32_t span) {
  return trace.spans[span].kind == SpanKind::kTask && trace.name_of(trace.spans[span]) == model::task::kGraphBuilding;
}

// Calls and free-standing graphs start steps. Waits, copies and tasks outside them join the step before.
void find_steps(const model::Trace& trace, const std::vector<uint16_t>& threads, Timeline& timeline) {
  std::vector<bool> outside = spans_outside_steps(trace);
  std::vector<uint32_t> outermost;
  for (uint32_t i = 0; i < trace.spans.size(); ++i) {
    const uint32_t parent = trace.spans[i].parent;
    if (parent != kNone && !outside[parent]) {
      outside[i] = false;
    } else if (!outside[i]) {
      outermost.push_back(i);
    }
  }
  std::ranges::stable_sort(outermost, {}, [&](uint32_t i) { return trace.spans[i].start_ns; });

  std::vector<uint32_t> latest(trace.tracks.size(), kNone);
  std::vector<std::vector<uint32_t>> preparations(trace.tracks.size());
  for (const uint32_t index : outermost) {
    const model::Span& span = trace.spans[index];
    uint32_t& step = latest[threads[index]];
    // What a thread does while it builds a graph, such as setting the inputs, belongs to that graph.
    std::vector<uint32_t>& preparing = preparations[threads[index]];
    const bool starts_step = span.kind == SpanKind::kCall || span.kind == SpanKind::kGraph;
    if (builds_graph(trace, index) || (!preparing.empty() && !starts_step)) {
      preparing.push_back(index);
      continue;
    }
    if (starts_step) {
      step = static_cast<uint32_t>(timeline.steps.size());
      Step& added = timeline.steps.emplace_back();
      added.span = index;
      added.start_ns = span.start_ns;
      added.end_ns = span.end_ns();
      if (!preparing.empty()) added.start_ns = trace.spans[preparing.front()].start_ns;
      for (const uint32_t earlier : std::exchange(preparing, {})) timeline.step_of[earlier] = step;
      added.batch = span.kind == SpanKind::kCall ? span.call() : span.batch();
      if (added.batch != kNone) added.context = trace.calls[added.batch].context;
    } else if (step != kNone && !is_interrupted(trace, timeline.steps[step], span.start_ns)) {
      timeline.steps[step].end_ns = std::max(timeline.steps[step].end_ns, span.end_ns());
    } else {
      continue;
    }
    timeline.step_of[index] = step;
  }

  for (size_t i = 0; i < trace.spans.size(); ++i) {
    const model::Span& span = trace.spans[i];
    if (span.parent != kNone && !outside[span.parent]) timeline.step_of[i] = timeline.step_of[span.parent];
    if (timeline.step_of[i] == kNone) continue;
    Step& step = timeline.steps[timeline.step_of[i]];
    step.graphs += span.kind == SpanKind::kGraph ? 1 : 0;
    step.end_ns = std::max(step.end_ns, span.end_ns());
  }
}

// Whether the program had nothing to do between the two, until a new request came.
bool follows_rest(const Timeline& timeline, const Step& step, const Step& next) {
  if (next.phase != Phase::kPrefill || step.context != next.context) return false;
  const auto is_new = [](const BatchPart& part) { return part.sequence->is_restarted; };
  return step.phase == Phase::kDecode || (next.part_count > 0 && std::ranges::all_of(timeline.parts_of(next), is_new));
}

// A step runs up to the next of its thread, which also ends it where the host ran ahead of a device.
void join_steps(const model::Trace& trace, const std::vector<uint16_t>& threads,
                const std::vector<bool>& ends_by_itself, Timeline& timeline) {
  std::vector<Step*> latest(trace.tracks.size());
  std::vector<bool> is_cut(timeline.steps.size());
  for (Step& next : timeline.steps) {
    Step* step = std::exchange(latest[threads[next.span]], &next);
    if (!step) continue;
    const bool new_request = follows_rest(timeline, timeline.main_step_of(*step), next);
    // What a server copies to and from its cache of prompts, once the next request has come, is no part of this answer.
    if (const model::CallId batch = timeline.main_step_of(*step).batch;
        new_request && batch != kNone && trace.calls[batch].sampling_until_ns > 0) {
      step->end_ns = std::max(trace.calls[batch].sampling_until_ns, trace.spans[step->span].end_ns());
      is_cut[static_cast<size_t>(step - timeline.steps.data())] = true;
    }
    const bool continues = step->phase != Phase::kLoad && next.phase != Phase::kLoad && !new_request &&
                           !ends_by_itself[static_cast<size_t>(step - timeline.steps.data())] &&
                           !is_interrupted(trace, *step, next.start_ns);
    if (step->end_ns > next.start_ns && step->phase != next.phase) {
      next.start_ns = std::min(step->end_ns, next.end_ns);
    } else if (continues || step->end_ns > next.start_ns) {
      step->end_ns = std::max(next.start_ns, step->start_ns);
    }
  }
  for (size_t i = 0; i < trace.spans.size(); ++i) {
    uint32_t& step = timeline.step_of[i];
    if (step != kNone && is_cut[step] && trace.spans[i].parent == kNone &&
        trace.spans[i].start_ns > timeline.steps[step].end_ns)
      step = kNone;
  }
}

}  // namespace

Timeline TimelineBuilder::build(const model::Trace& trace) {
  Timeline timeline;
  timeline.step_of.assign(trace.spans.size(), kNone);
  const std::vector<uint16_t> threads = threads_of_spans(trace);
  find_steps(trace, threads, timeline);
  for (Step& step : timeline.steps) step.is_own = trace.owns(step.span);
  assign_llama_phases(trace, timeline);
  find_draft_steps(trace, timeline, main_contexts_);
  join_steps(trace, threads, assign_program_phases(trace, timeline, structure_phases_), timeline);
  for (const Step& step : timeline.steps) {
    if (step.serves != kNone) timeline.steps[step.serves].drafting_ns += step.duration_ns();
  }
  assign_marked_phases(trace, timeline);
  number_contexts(trace, timeline);
  find_early_steps(trace, timeline);
  return timeline;
}

// A second pass finds the same steps again, by their starts.
void TimelineBuilder::find_early_steps(const model::Trace& trace, Timeline& timeline) {
  for (Step& step : timeline.steps) {
    const model::ProcessId process = trace.tracks[trace.spans[step.span].track].process;
    if (!step.is_own || !saw_start_.try_emplace(process, trace.own_time_of(process).from_ns <= 0).first->second)
      continue;
    std::vector<int64_t>& starts_ns = early_starts_ns_[{process, timeline.number_of(step.context), step.phase}];
    step.is_early = std::ranges::count(starts_ns, step.start_ns) > 0;
    if (step.is_early || starts_ns.size() == kEarlySteps) continue;
    starts_ns.push_back(step.start_ns);
    step.is_early = true;
  }
}

void TimelineBuilder::number_contexts(const model::Trace& trace, Timeline& timeline) {
  timeline.context_numbers.assign(trace.contexts.size(), 0);
  for (const Step& step : timeline.steps) {
    if (!step.is_own || step.context == kNone || timeline.context_numbers[step.context] != 0) continue;
    timeline.context_numbers[step.context] =
        context_numbers_.try_emplace(trace.contexts[step.context].serial, context_numbers_.size() + 1).first->second;
  }
}

}  // namespace opscope::analyze
