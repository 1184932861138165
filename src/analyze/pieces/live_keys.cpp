#include "analyze/pieces/live_keys.h"

#include "analyze/naming/names.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// The tokens that the graph's attention computes, or 0 if it has none.
int64_t queries_of(const model::Trace& trace, const model::Graph& graph) {
  for (const model::Tensor& node : std::span(graph.tensors).first(graph.node_count)) {
    const model::Tensor* queries = graph.source(node, 0);
    if (queries && is_flash_attention_on_cache(trace, graph, node))
      return static_cast<int64_t>(
          std::min(static_cast<double>(queries->shape[1]) * static_cast<double>(queries->shape[3]), 1e9));
  }
  return 0;
}

// Of `count` of the batch's tokens, after the first `skipped`.
LiveKeys keys_of_tokens(const model::Call& batch, int64_t skipped, int64_t count) {
  LiveKeys keys;
  int64_t left = count;
  for (const model::BatchSequence& sequence : batch.sequences) {
    const int64_t passed = std::clamp<int64_t>(sequence.tokens, 0, skipped);
    const int64_t taken = std::clamp<int64_t>(sequence.tokens - passed, 0, left);
    skipped -= passed;
    left -= taken;
    if (taken == 0) continue;
    if (sequence.first_position < 0) return {};
    const auto fewest = static_cast<double>(sequence.first_position + passed + 1);
    const double most = fewest + static_cast<double>(taken - 1);
    keys.per_query += (fewest + most) / 2 * static_cast<double>(taken) / static_cast<double>(count);
    keys.in_all += most;
  }
  return left == 0 ? keys : LiveKeys();
}

}  // namespace

std::vector<LiveKeys> live_keys_of_splits(const model::Trace& trace, const Timeline& timeline) {
  struct Progress {
    model::SpanId graph;
    int64_t tokens = 0;  // of the batch, up to the end of that graph
    LiveKeys keys;
  };
  std::vector<LiveKeys> of_split(trace.splits.size());
  std::vector<Progress> of_step(timeline.steps.size());
  std::vector<int64_t> queries_of_graph(trace.graphs.size(), -1);
  for (const model::Split& split : trace.splits) {
    const uint32_t step = timeline.step_of[split.span];
    if (step == kNone || split.graph == kNone || timeline.steps[step].batch == kNone) continue;
    int64_t& queries = queries_of_graph[split.graph];
    if (queries < 0) queries = queries_of(trace, trace.graphs[split.graph]);
    if (queries == 0) continue;
    Progress& progress = of_step[step];
    if (const model::SpanId graph = trace.spans[split.span].parent; graph != progress.graph) {
      progress = {graph, progress.tokens + queries,
                  keys_of_tokens(trace.calls[timeline.steps[step].batch], progress.tokens, queries)};
    }
    of_split[trace.splits.id_of(split)] = progress.keys;
  }
  return of_split;
}

}  // namespace opscope::analyze
