// Records from which a server's requests are worked out. None holds a token, a text or a hash of either.
#pragma once

#include "capture/tags.h"
#include "capture/wire.h"

namespace opscope::capture {

enum class SequenceMarkKind : uint8_t {
  kSetSampler = 0,  // as llama-server does when a slot takes a request, and when it is done with one
  kShift = 1,       // its later positions were moved by `positions`
  kCopy = 2,        // it was given the contents of another sequence
  kBegin = 3,       // it goes on from no earlier batch
};

// What was done to a sequence between two batches.
struct SequenceMark {
  static constexpr Tag kTag = Tag::kSequenceMark;
  Ticks time = 0;
  SequenceMarkKind kind = SequenceMarkKind::kSetSampler;
  uint64_t handle = 0;  // the context or its memory
  int32_t sequence = 0;
  int32_t positions = 0;
  void fields(auto& io) { io(time, kind, handle, sequence, positions); }
};

// The program has fetched the logits of one token of the context's latest batch, in order to sample from them.
struct OutputRead {
  static constexpr Tag kTag = Tag::kOutputRead;
  Ticks time = 0;
  uint64_t context = 0;
  int32_t place = 0;  // in the batch; -1 is its last output
  void fields(auto& io) { io(time, context, place); }
};

// The program has turned a token that it sampled into text.
struct TokenShown {
  static constexpr Tag kTag = Tag::kTokenShown;
  Ticks time = 0;
  void fields(auto& io) { io(time); }
};

enum class ExchangeState : uint8_t {
  kReplied = 0,
  kCutOff = 1,  // the connection was closed before the reply's end
  kOpen = 2,    // it has just arrived; a second record follows, unless the recording ends first
};

// An HTTP POST, and the server's reply.
struct Exchange {
  static constexpr Tag kTag = Tag::kExchange;
  Ticks arrived = 0;
  Ticks duration = 0;   // until the reply's last byte, or until the connection was closed
  uint32_t tokens = 0;  // that its text was made into; 0 if it had none
  ExchangeState state = ExchangeState::kReplied;
  void fields(auto& io) { io(arrived, duration, tokens, state); }
};

// The thread's latest graph is a batch of a language model, although no call of llama.cpp is around it. Its inputs gave
// the BatchSequence records that follow.
struct GraphBatch {
  static constexpr Tag kTag = Tag::kGraphBatch;
  Ticks time = 0;
  uint64_t context = 0;  // stands for the KV cache that it writes to
  uint32_t tokens = 0;
  void fields(auto& io) { io(time, context, tokens); }
};

}  // namespace opscope::capture
