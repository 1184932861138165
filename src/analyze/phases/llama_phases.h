// What llama.cpp's calls say about phases, tokens and depths.
#pragma once

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

void assign_llama_phases(const model::Trace& trace, Timeline& timeline);

// How many tokens a llama.cpp graph takes, if this is the split that looks their embeddings up.
std::optional<int64_t> tokens_in(const model::Trace& trace, const model::Graph& graph);

}  // namespace opscope::analyze
