// Tells, for each sequence in a batch, whether it reads a prompt or generates, and how many tokens its user gained.
#pragma once

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// The longest draft that is taken for one by its shape alone.
constexpr int64_t kMaxDraftTokens = 64;

// What a step's graphs show.
struct GraphFacts {
  int64_t tokens = 0;
  int64_t outputs = 0;
  int64_t graphs_from_ns = INT64_MAX;
  int64_t token_graphs_from_ns = INT64_MAX;  // of those that look tokens up
};

// Fills the timeline's parts. `facts` has an entry for each step.
void find_batch_parts(const model::Trace& trace, const std::vector<GraphFacts>& facts, Timeline& timeline);

// Whether `next` takes up the sequence where `earlier` left it. After a draft, that is where the draft was rejected.
bool goes_on_from(const BatchPart& earlier, const model::BatchSequence& next);

}  // namespace opscope::analyze
