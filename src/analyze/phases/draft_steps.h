// Finds the steps of draft models.
#pragma once

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// A context drafts for another if it computes between two of that one's batches on the same thread, and either the
// second of those checks a draft, or it repeats the first in order to keep up. Its steps get the phase `draft`. Each
// serves the batch before it if it repeats that one or runs before the sampling, and otherwise the batch after it.
//
// `main_contexts` holds what earlier pieces have shown: for a draft context's serial, that of its main context.
void find_draft_steps(const model::Trace& trace, Timeline& timeline, std::map<uint64_t, uint64_t>& main_contexts);

}  // namespace opscope::analyze
