// How much of the KV cache a batch really attends to.
#pragma once

#include "analyze/cost/cost.h"
#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// llama.cpp pads its view of the cache to a multiple of 256 positions, and a server's view may hold the other slots'
// positions too. The mask hides those, and flash attention skips them. The capture has no masks, but it has each
// batch's positions: a token at position p attends to p + 1 keys. A batch that runs as several graphs is taken to give
// them its tokens in order.
//
// There is one for each split, which is empty where the positions are not known.
std::vector<LiveKeys> live_keys_of_splits(const model::Trace& trace, const Timeline& timeline);

}  // namespace opscope::analyze
