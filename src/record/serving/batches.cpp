#include "record/serving/batches.h"

#include "record/core/session.h"
#include "record/serving/repeats.h"
#include "record/serving/serving.h"

namespace opscope::record::serving {
namespace {

// A copy of what the program has put into a llama_batch_ext. llama-server has one for each model.
struct FilledBatch {
  std::atomic<const void*> handle;
  int32_t size;  // negative if some of its tokens were missed
  std::array<BatchToken, 32'768> tokens;
};
using FilledBatches = std::array<FilledBatch, 12>;

std::atomic<FilledBatches*> filled_batches = nullptr;

FilledBatch* find_filled(const void* handle) {
  FilledBatches* all = filled_batches.load(std::memory_order_acquire);
  if (!all || !handle) return nullptr;
  for (FilledBatch& batch : *all) {
    if (batch.handle.load(std::memory_order_acquire) == handle) return &batch;
  }
  return nullptr;
}

FilledBatch* claim_filled(const void* handle) {
  static auto* const all = static_cast<FilledBatches*>(reserve_memory(sizeof(FilledBatches)));
  filled_batches.store(all, std::memory_order_release);
  if (!all) return nullptr;
  for (FilledBatch& batch : *all) {
    if (const void* none = nullptr; batch.handle.compare_exchange_strong(none, handle)) return &batch;
  }
  return nullptr;
}

// `place` is what llama.cpp returned, and starts at 0 again once the batch has been cleared.
int32_t note_token(const void* handle, int32_t place, BatchToken token) {
  FilledBatch* batch = find_filled(handle);
  if (!batch && handle && place == 0) batch = claim_filled(handle);
  if (!batch || place < 0) return place;
  const bool follows = (place == 0 || place == batch->size) && place < std::ssize(batch->tokens);
  batch->size = follows ? place + 1 : -1;
  if (follows) batch->tokens[static_cast<size_t>(place)] = token;
  return place;
}

int32_t on_add_token(Call<int32_t, kFewStackWords>& call, const void* handle, int32_t sequence, int32_t id) {
  return note_token(handle, call.proceed(), {id, sequence});
}

int32_t on_add_embedding(Call<int32_t>& call, const void* handle, int32_t sequence) {
  return note_token(handle, call.proceed(), {-1, sequence});
}

void on_set_output(const Module* /*module*/, const void* handle, int32_t place, bool is_output) {
  FilledBatch* batch = find_filled(handle);
  if (batch && place >= 0 && place < batch->size) batch->tokens[static_cast<size_t>(place)].is_output = is_output;
}

void on_free_batch(const Module* /*module*/, const void* handle) {
  if (FilledBatch* batch = find_filled(handle)) batch->handle.store(nullptr, std::memory_order_release);
}

constexpr std::array kHooks = {
    Hook{"llama_batch_ext_add_token", kForward<on_add_token>},
    Hook{"llama_batch_ext_add", kForward<on_add_embedding>},
    Hook{"llama_batch_ext_add_embd", kForward<on_add_embedding>},
    Hook{"llama_batch_ext_add_embd_row", kForward<on_add_embedding>},
    Hook{"llama_batch_ext_set_output_logits", kWatch<on_set_output>},
    Hook{"llama_batch_ext_set_output_embd", kWatch<on_set_output>},
    Hook{"llama_batch_ext_free", kWatch<on_free_batch>},
};

// Where one sequence's tokens lie in a batch.
struct Extent {
  int32_t first = 0;
  int32_t end = 0;
  int32_t tokens = 0;
  int32_t outputs = 0;
  int32_t first_output = 0;
};

void describe_tokens(uint64_t context, const Batch& batch, const Extent& extent, capture::BatchSequence& part) {
  part.outputs = batch.names_outputs() ? extent.outputs : -1;
  part.first_output = extent.outputs > 0 ? extent.first_output : extent.end - 1;
  RepeatCounter repeats(context, part);
  for (int32_t place = extent.first; place < extent.end; ++place) {
    if (const BatchToken token = batch[place]; token.sequence == part.sequence && token.id >= 0) repeats.add(token.id);
  }
  repeats.finish();
}

}  // namespace

Batch Batch::filled_as(const void* handle) {
  Batch batch;
  if (const FilledBatch* filled = find_filled(handle); filled && filled->size > 0) {
    batch.plain_.tokens = filled->size;
    batch.filled_ = filled->tokens.data();
  }
  return batch;
}

BatchToken Batch::operator[](int32_t place) const {
  if (filled_) return filled_[place];
  return {plain_.ids ? plain_.ids[place] : -1,
          plain_.sequences && plain_.sequences[place] ? plain_.sequences[place][0] : 0,
          plain_.wants_logits && plain_.wants_logits[place] != 0};
}

void record_sequences(Lane& lane, const void* context, const Batch& batch, const NextPositions& before,
                      const NextPositions& after) {
  std::array<Extent, kMostSequences> extents{};
  size_t sequences = after.size;
  for (int32_t place = 0; place < batch.size(); ++place) {
    const BatchToken token = batch[place];
    const auto sequence = static_cast<size_t>(token.sequence);
    if (sequence >= extents.size()) continue;
    Extent& extent = extents[sequence];
    if (extent.tokens++ == 0) extent.first = place;
    extent.end = place + 1;
    if (token.is_output && extent.outputs++ == 0) extent.first_output = place;
    sequences = std::max(sequences, sequence + 1);
  }
  for (size_t i = 0; i < sequences; ++i) {
    // A model without a KV cache, such as BERT, reads each text whole.
    const int32_t added = after.size == 0 ? extents[i].tokens : after.items[i] - before.items[i];
    if (added <= 0) continue;
    capture::BatchSequence part{static_cast<int32_t>(i), before.items[i], added};
    if (extents[i].tokens > 0) describe_tokens(address_of(context), batch, extents[i], part);
    // Its tokens are listed under another sequence, with which it shares them.
    if (extents[i].tokens == 0 && batch.names_outputs()) part.outputs = 0;
    lane.events.add(part);
  }
}

std::span<const Hook> batch_hooks() { return kHooks; }

}  // namespace opscope::record::serving
