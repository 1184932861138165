#include "analyze/phases/llama_phases.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analyze/naming/command_line.h"
#include "analyze/naming/program.h"
#include "analyze/phases/batch_parts.h"

namespace opscope::analyze {
namespace {

using model::kNone;
using model::MarkKind;

std::vector<GraphFacts> read_graph_facts(const model::Trace& trace, const Timeline& timeline) {
  std::vector<std::optional<int64_t>> tokens_of_graph;
  for (const model::Graph& graph : trace.graphs) tokens_of_graph.push_back(tokens_in(trace, graph));
  std::vector<GraphFacts> facts(timeline.steps.size());
  uint32_t counted_graph = kNone;
  uint32_t latest_graph = kNone;
  int64_t latest_outputs = 0;
  for (const model::Split& split : trace.splits) {
    const uint32_t step = timeline.step_of[split.span];
    if (step == kNone || split.graph == kNone || trace.graphs[split.graph].node_count == 0) continue;
    const model::Graph& graph = trace.graphs[split.graph];
    const uint32_t whole = trace.spans[split.span].parent;
    // The last split of each graph ends with its logits.
    if (std::exchange(latest_graph, whole) == whole) facts[step].outputs -= latest_outputs;
    facts[step].outputs += latest_outputs = graph.tensors[graph.node_count - 1].shape[1];
    if (tokens_of_graph[split.graph] && std::exchange(counted_graph, whole) != whole) {
      facts[step].tokens += *tokens_of_graph[split.graph];
      facts[step].token_graphs_from_ns = std::min(facts[step].token_graphs_from_ns, trace.spans[split.span].start_ns);
    }
    facts[step].graphs_from_ns = std::min(facts[step].graphs_from_ns, trace.spans[split.span].start_ns);
  }
  return facts;
}

void classify_batch(const model::Call& call, std::span<const BatchPart> parts, const GraphFacts& facts, Step& step) {
  int64_t advanced = 0;
  std::optional<int64_t> undelivered = 0;
  for (const BatchPart& part : parts) {
    advanced += part.sequence->tokens;
    step.depth = std::max<int64_t>(step.depth.value_or(0), part.sequence->first_position);
    if (!part.delivered) undelivered.reset();
    if (part.generates() && undelivered) *undelivered += part.sequence->tokens - part.delivered.value_or(0);
  }
  const int64_t tokens = call.tokens ? call.tokens : facts.tokens ? facts.tokens : advanced;
  if (call.failed && step.graphs == 0) {
    step.tokens = step.computed_tokens = 0;
  } else if (tokens > 0) {
    step.computed_tokens = tokens;
    if (undelivered) step.tokens = std::max<int64_t>(tokens - *undelivered, 0);
  }
  const auto generating = std::ranges::count_if(parts, &BatchPart::generates);
  if (call.kind == model::CallKind::kEncode) {
    step.phase = Phase::kEncode;
  } else if (parts.empty() ? tokens == 1 : generating == std::ssize(parts)) {
    step.phase = Phase::kDecode;
  } else {
    step.phase = generating > 0 ? Phase::kMixed : Phase::kPrefill;
  }
}

// The keys of a shifted context are turned to their new positions by a graph of its own. That is the first of the next
// call, or else a step without a batch.
int64_t shift_ns_of(const Timeline& timeline, size_t index, const GraphFacts& facts) {
  const auto is_shifted = [](const BatchPart& part) { return part.generates() && part.sequence->shift < 0; };
  if (std::ranges::none_of(timeline.parts_of(timeline.steps[index]), is_shifted)) return 0;
  int64_t ns = facts.tokens > 0 ? facts.token_graphs_from_ns - facts.graphs_from_ns : 0;
  while (index-- > 0 && timeline.steps[index].batch == kNone) ns += timeline.steps[index].duration_ns();
  return ns;
}

// Without the batch, all that is known is how many of the tokens give logits. Each that is being generated does, but of
// a prompt only the last. So where several do and some do not, the sequences of the step just before are going on while
// a new prompt is read. `after_pause` says that there is no such step.
void classify_graph(const GraphFacts& facts, bool after_pause, Step& step) {
  step.tokens = step.computed_tokens = facts.tokens;
  if (facts.tokens == 1 || (facts.outputs == facts.tokens && facts.tokens <= kMaxDraftTokens)) {
    step.phase = Phase::kDecode;
  } else {
    step.phase = facts.outputs > 1 && facts.outputs < facts.tokens && !after_pause ? Phase::kMixed : Phase::kPrefill;
  }
}

// A context's steps between two clearings of its memory, in stretches that each began by setting the threads.
struct Round {
  std::vector<std::vector<Step*>> stretches;
  bool cleared = false;
};

std::vector<Round> find_rounds(std::span<Step* const> steps, std::span<const model::Mark> marks) {
  std::vector<Round> rounds(1);
  bool new_stretch = true;
  const auto take_marks_before = [&](int64_t time_ns) {
    for (; !marks.empty() && marks.front().time_ns <= time_ns; marks = marks.subspan(1)) {
      new_stretch = true;
      if (marks.front().kind != MarkKind::kClearMemory) continue;
      rounds.back().cleared = true;
      rounds.emplace_back();
    }
  };
  for (Step* step : steps) {
    take_marks_before(step->start_ns);
    if (std::exchange(new_stretch, false)) rounds.back().stretches.emplace_back();
    rounds.back().stretches.back().push_back(step);
  }
  take_marks_before(INT64_MAX);
  return rounds;
}

int64_t tokens_of(const std::vector<Step*>& steps) {
  int64_t tokens = 0;
  for (const Step* step : steps) tokens += step->tokens.value_or(0);
  return tokens;
}

void set_phase(const std::vector<Step*>& steps, const Phase& phase) {
  for (Step* step : steps) step->phase = phase;
}

// llama-bench clears the memory once before its warm-up and once before each repetition. A repetition at a depth
// begins by reading that many tokens, which it does not time.
void mark_bench_rounds(const std::vector<Round>& rounds, const model::Process& process, bool run_goes_on) {
  const std::vector<int64_t> depths = CommandLine(process.command).numbers({"-d", "--n-depth"});
  // Nothing runs before the first clearing, unless the recording began later.
  const bool saw_start = rounds[0].stretches.empty();
  for (size_t i = 1; i < rounds.size(); ++i) {
    const auto& stretches = rounds[i].stretches;
    for (size_t k = 0; k < stretches.size(); ++k) {
      const bool fills = k == 0 && stretches.size() > 1 && std::ranges::count(depths, tokens_of(stretches[0])) > 0;
      if (i == 1 && saw_start && (rounds[i].cleared || run_goes_on)) set_phase(stretches[k], Phase::kWarmup);
      if (i > 1 && fills) set_phase(stretches[k], Phase::kDepthFill);
    }
  }
}

// Other programs try a new context out on a token or two, and then throw the result away.
// llama-batched-bench does so with one batch of 16, which its first test may be just like.
void mark_trial_rounds(const std::vector<Round>& rounds, const Program& program) {
  constexpr int64_t kMaxTrialTokens = 3;
  constexpr int64_t kBatchedBenchTrialTokens = 16;
  for (const Round& round : rounds) {
    for (const auto& stretch : round.stretches) {
      if (program.is_llama_batched_bench() && tokens_of(stretch) == kBatchedBenchTrialTokens)
        return set_phase(stretch, Phase::kWarmup);
      if (!round.cleared || tokens_of(stretch) > kMaxTrialTokens) return;
      set_phase(stretch, Phase::kWarmup);
    }
  }
}

}  // namespace

std::optional<int64_t> tokens_in(const model::Trace& trace, const model::Graph& graph) {
  for (uint32_t i = 0; i < graph.node_count; ++i) {
    const model::Tensor& node = graph.tensors[i];
    const model::Tensor* table = graph.source(node, 0);
    if (table && trace.strings[node.op] == "GET_ROWS" &&
        trace.strings[table->name].find("token_embd") != std::string::npos) {
      return node.shape[1];
    }
  }
  return std::nullopt;
}

void assign_llama_phases(const model::Trace& trace, Timeline& timeline) {
  const std::vector<GraphFacts> facts = read_graph_facts(trace, timeline);
  find_batch_parts(trace, facts, timeline);
  std::vector<std::vector<Step*>> steps_of_context(trace.contexts.size());
  std::map<uint32_t, int64_t> busy_until_ns;  // by process
  for (size_t i = 0; i < timeline.steps.size(); ++i) {
    Step& step = timeline.steps[i];
    const model::Span& span = trace.spans[step.span];
    // No call was seen, and the graph's inputs could not be read, which leaves its shapes to go by.
    if (step.batch == kNone) {
      const auto [until, is_first] = busy_until_ns.try_emplace(trace.tracks[span.track].process);
      const int64_t pause_ns = step.start_ns - std::exchange(until->second, step.end_ns);
      if (facts[i].tokens > 0) classify_graph(facts[i], is_first || pause_ns > kIdleNs, step);
      continue;
    }
    const model::Call& call = trace.calls[step.batch];
    if (call.kind == model::CallKind::kLoadModel || call.kind == model::CallKind::kCreateContext) {
      step.phase = Phase::kLoad;
      continue;
    }
    if (call.kind == model::CallKind::kMel) {
      step.phase = Phase("mel");
      continue;
    }
    classify_batch(call, timeline.parts_of(step), facts[i], step);
    step.shift_ns = shift_ns_of(timeline, i, facts[i]);
    if (step.context != kNone) steps_of_context[step.context].push_back(&step);
  }

  std::vector<std::vector<model::Mark>> marks_of_context(trace.contexts.size());
  for (const model::Mark& mark : trace.marks) {
    if (mark.context != kNone) marks_of_context[mark.context].push_back(mark);
  }
  for (size_t context = 0; context < trace.contexts.size(); ++context) {
    const std::vector<Round> rounds = find_rounds(steps_of_context[context], marks_of_context[context]);
    const model::Process& process = trace.run.processes[trace.contexts[context].process];
    if (Program(process).is_llama_bench()) {
      mark_bench_rounds(rounds, process, !trace.is_last_piece);
    } else if (!steps_of_context[context].empty() && steps_of_context[context][0]->depth.value_or(0) == 0) {
      // A recording that begins in mid-text has missed any trial.
      mark_trial_rounds(rounds, Program(process));
    }
  }
}

}  // namespace opscope::analyze
