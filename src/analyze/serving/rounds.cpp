#include "analyze/serving/rounds.h"

#include "analyze/naming/program.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::SpanKind;

// Outside any call, a copy to a device or within the host already belongs to the next batch.
bool prepares_next_batch(const model::Trace& trace, const model::Span& span) {
  return span.kind == SpanKind::kCopy && span.parent == kNone &&
         trace.copies[span.copy()].direction != model::Direction::kDeviceToHost;
}

// For every step, with times that so far come from the spans alone.
std::vector<Round> time_rounds(const model::Trace& trace, const Timeline& timeline) {
  std::vector<Round> rounds(timeline.steps.size());
  std::map<uint16_t, int64_t> drafting_ns;  // on each thread, since its latest call
  for (size_t index = 0; index < trace.spans.size(); ++index) {
    const model::Span& span = trace.spans[index];
    if (timeline.step_of[index] == kNone || prepares_next_batch(trace, span)) continue;
    const Step& step = timeline.steps[timeline.step_of[index]];
    Round& round = rounds[step.serves != kNone ? step.serves : timeline.step_of[index]];
    const std::string_view task = span.kind == SpanKind::kTask ? std::string_view(trace.name_of(span)) : "";
    if (task == model::task::kDrafting) {
      drafting_ns[span.track] += span.duration_ns;
      continue;
    }
    if (span.kind == SpanKind::kCall) round.drafting_before_ns += std::exchange(drafting_ns[span.track], 0);
    round.done_ns = std::max(round.done_ns, span.end_ns());
    if (task == model::task::kSampling && span.start_ns >= timeline.main_step_of(step).start_ns)
      round.sampling_ns = round.sampling_ns.value_or(0) + span.duration_ns;
  }
  return rounds;
}

// llama.cpp may divide a batch into several graphs, and nothing is sampled before the last. Where the call is not seen,
// a graph belongs to the one before it unless it has a new sequence, or one that has had its output already.
void join_graphs_of_unseen_calls(const model::Trace& trace, std::vector<Round>& rounds) {
  struct OpenCall {
    std::vector<Round*> rounds;
    std::set<int32_t> answered;
  };
  std::map<uint32_t, OpenCall> calls;  // by context
  for (Round& round : rounds) {
    round.answered_ns = round.done_ns;
    const Step& step = *round.step;
    if (step.context == kNone || trace.spans[step.span].kind == SpanKind::kCall) continue;
    OpenCall& call = calls[step.context];
    const auto begins_call = [&](const BatchPart& part) {
      return part.sequence->is_restarted || call.answered.contains(part.sequence->sequence);
    };
    if (std::ranges::any_of(round.parts, begins_call) ||
        Program(trace.run.processes[trace.contexts[step.context].process]).computes_ahead())
      call = {};
    for (Round* earlier : call.rounds) earlier->answered_ns = round.done_ns;
    const size_t answered = call.answered.size();
    for (const BatchPart& part : round.parts) {
      if (part.sequence->outputs > 0) call.answered.insert(part.sequence->sequence);
    }
    if (call.answered.size() > answered) call.rounds.push_back(&round);
  }
}

}  // namespace

std::vector<Round> rounds_of(const model::Trace& trace, const Timeline& timeline) {
  if (timeline.parts.empty()) return {};
  std::vector<Round> rounds = time_rounds(trace, timeline);
  for (size_t index = 0; index < rounds.size(); ++index) {
    const Step& step = timeline.steps[index];
    Round& round = rounds[index];
    round.step = &step;
    round.parts = timeline.parts_of(step);
    for (const BatchPart& part : round.parts) {
      round.tokens += part.sequence->tokens;
      round.prompt_tokens += part.generates() ? 0 : part.sequence->tokens;
    }
    if (std::ranges::none_of(round.parts, [](const BatchPart& it) { return it.sequence->shown_tokens > 0; })) continue;
    // This also covers the gathering of candidates and the updating of grammars, around the samplers themselves.
    const model::Call& call = trace.calls[step.batch];
    round.done_ns = call.sampling_until_ns;
    round.sampling_ns = call.sampling_until_ns - call.sampling_from_ns;
  }
  for (const Step& step : timeline.steps) {
    if (step.serves == kNone) continue;
    Round& round = rounds[step.serves];
    if (step.start_ns < round.step->start_ns) {
      round.drafting_before_ns += step.duration_ns();
    } else {
      const int64_t until_ns = std::min(step.end_ns, round.done_ns - round.sampling_ns.value_or(0));
      round.drafting_after_ns += std::max<int64_t>(until_ns - step.start_ns, 0);
    }
  }
  join_graphs_of_unseen_calls(trace, rounds);
  std::vector<bool> is_benchmark;
  for (const model::Process& process : trace.run.processes) is_benchmark.push_back(Program(process).is_llama_bench());
  std::erase_if(rounds, [&](const Round& round) {
    const Step& step = *round.step;
    return !step.is_own || step.context == kNone || round.parts.empty() || step.phase == Phase::kDraft ||
           is_benchmark[trace.contexts[step.context].process];
  });
  return rounds;
}

}  // namespace opscope::analyze
