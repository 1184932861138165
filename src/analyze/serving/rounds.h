// A server's work as its requests see it: one round for each batch of the main model.
#pragma once

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// A round ends when its batch's tokens have been sampled, and begins where the one before it ended. So it holds the
// drafting for its batch, the batch, a draft model's catching up with it, and the sampling.
struct Round {
  const Step* step = nullptr;
  std::span<const BatchPart> parts;
  int64_t done_ns = 0;
  int64_t answered_ns = 0;  // later than that if its tokens had to wait for further graphs of a call that was not seen
  int64_t drafting_before_ns = 0;  // the batch
  int64_t drafting_after_ns = 0;
  std::optional<int64_t> sampling_ns = {};
  int64_t prompt_tokens = 0;
  int64_t tokens = 0;
};

// Of the piece's own steps, in order. llama-bench has none, since it serves nobody.
std::vector<Round> rounds_of(const model::Trace& trace, const Timeline& timeline);

}  // namespace opscope::analyze
