// What a batch of llama.cpp holds, in either of its two forms.
#pragma once

#include "record/core/lane.h"

namespace opscope::record::serving {

constexpr size_t kMostSequences = 256;  // as in llama.cpp
// For each sequence of a context, the position after its last. Empty for a context without a KV cache.
using NextPositions = capture::List<int32_t, kMostSequences>;

// The head of llama_batch, which has stayed the same since before ggml's backends. Any of its lists may be missing.
struct PlainBatch {
  int32_t tokens;
  const int32_t* ids;
  const void* embeddings;
  const int32_t* positions;
  const int32_t* sequence_counts;
  const int32_t* const* sequences;
  const int8_t* wants_logits;
};

struct BatchToken {
  int32_t id = -1;  // negative for an embedding
  int32_t sequence = 0;
  bool is_output = false;
};

class Batch {
 public:
  Batch() = default;
  explicit Batch(const PlainBatch& plain) : plain_(plain) {}
  // For an opaque llama_batch_ext. It is empty unless the hooks saw it being filled.
  static Batch filled_as(const void* handle);

  int32_t size() const { return plain_.tokens; }
  bool names_outputs() const { return filled_ || plain_.wants_logits; }
  BatchToken operator[](int32_t place) const;

 private:
  PlainBatch plain_{};
  const BatchToken* filled_ = nullptr;
};

// Writes a BatchSequence for each sequence that the batch advanced.
void record_sequences(Lane& lane, const void* context, const Batch& batch, const NextPositions& before,
                      const NextPositions& after);

}  // namespace opscope::record::serving
