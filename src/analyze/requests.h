// Tells llama.cpp's requests apart, from the sequences and positions in its batches.
#pragma once

#include "analyze/timeline.h"

namespace opscope::analyze {

struct Request {
  uint32_t context = 0;
  int32_t sequence = 0;
  uint32_t first_step = 0;
  int64_t start_ns = 0;
  bool began_earlier = false;  // than the recording, so its prompt is not known
  int64_t cached_tokens = 0;
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;     // the last of which is never decoded
  std::vector<int64_t> answers_ns;  // when each batch that gave it tokens was done
  int64_t batches = 0;
  double summed_share = 0;  // of those batches' tokens
  double own_ns = 0;        // their time, by that share
};

// In order of their start.
std::vector<Request> find_requests(const model::Trace& trace, const Timeline& timeline);

}  // namespace opscope::analyze
