// Calls into a runtime, the batches that they compute, and the HTTP requests behind those.
#pragma once

#include <cstdint>
#include <vector>

#include "model/ids.h"

namespace opscope::model {

enum class CallKind : uint8_t { kLoadModel, kCreateContext, kDecode, kEncode, kMel };

// One sequence's tokens in a batch.
struct BatchSequence {
  int32_t sequence = 0;
  int32_t first_position = 0;
  int32_t tokens = 0;
  int32_t outputs = -1;       // tokens whose logits were asked for; negative if not known
  int32_t first_output = -1;  // its place in the batch; negative unless the reading of outputs was recorded
  // Negative if not known: the tokens that an earlier prompt or answer had too, and how many from the first on it had
  // at the same positions.
  int32_t repeated_tokens = -1;
  int32_t unchanged_tokens = -1;

  // What was done to the sequence since its previous batch.
  int32_t shift = 0;          // of its last position
  bool is_restarted = false;  // it was given to another request
  bool is_copy = false;       // of another sequence

  // What was done with the batch's outputs.
  bool was_first_read = false;
  int32_t read_outputs = 0;
  int32_t shown_tokens = 0;  // that were sampled from those and turned into text
  int64_t shown_ns = 0;      // when the last of them was

  int64_t end_position() const { return int64_t{first_position} + tokens; }
  // Where it would begin had there been no context shift.
  int64_t unshifted_position() const { return int64_t{first_position} - shift; }
};

// A call into the runtime, such as llama_decode. A graph's inputs may also tell of one that was not seen.
struct Call {
  CallKind kind = CallKind::kDecode;
  ContextId context;
  uint32_t tokens = 0;  // 0 if not known
  bool failed = false;
  std::vector<BatchSequence> sequences;
  // From the first reading of its outputs to the last token that was shown. Both are 0 if that was not seen.
  int64_t sampling_from_ns = 0;
  int64_t sampling_until_ns = 0;
};

// An HTTP request to a server, up to the end of its reply.
struct Exchange {
  // An open one has only arrived. It comes again with its reply, unless the recording ends first.
  enum class State : uint8_t { kReplied, kCutOff, kOpen };

  ProcessId process = 0;
  int64_t arrived_ns = 0;
  int64_t replied_ns = 0;
  int64_t tokens = 0;  // that its text was made into; 0 if it had none
  State state = State::kReplied;
};

}  // namespace opscope::model
