// What a program does between two batches: it samples, turns tokens into text, drafts, and rearranges its sequences.
//
// A draft is checked by sampling from one output after another until a token differs from the drafted one. So the
// number of outputs that are read tells how much of it was accepted, and the number of tokens that become text tells
// how much of that came before a stop. Both show in llama.cpp's C interface, in every version and for every kind of
// draft.
#include "capture/serving_records.h"
#include "record/ggml/scopes.h"
#include "record/serving/serving.h"

namespace opscope::record::serving {
namespace {

using capture::SequenceMarkKind;
using ggml::event_lane;
using ggml::this_thread;

struct Answering {
  const void* sampler_call = nullptr;  // a marker for `Outermost`
  const void* context = nullptr;       // of the latest output that was read
  int32_t place = 0;
  uint32_t unshown = 0;  // outputs that were read, less the tokens that have become text
  uint32_t batches = 0;
  Ticks read_at = 0;  // of that output, until a sampler has been applied to it
};
constinit thread_local Answering answering;

// A sampler may fetch one output several times.
void note_read(const void* context, int32_t place) {
  if (this_thread.call || (answering.context == context && answering.place == place)) return;
  answering.context = context;
  answering.place = place;
  ++answering.unshown;
  answering.read_at = Clock::now();
  if (Lane* lane = event_lane()) lane->events.add(capture::OutputRead{answering.read_at, address_of(context), place});
}

// The real function waits for the device first.
void on_read_output(Call<void>& call, const void* context, int32_t place) {
  call.proceed();
  note_read(context, place);
}

// Sampling begins where the logits are read. Making candidates of a large vocabulary takes longer than the samplers do.
void on_apply_sampler(Call<void>& call) {
  const Outermost outermost(answering.sampler_call);
  if (!outermost) return call.proceed();
  const Ticks start = answering.read_at != 0 ? answering.read_at : Clock::now();
  call.proceed();
  answering.read_at = 0;
  ggml::log_task(capture::TaskKind::kSampling, start);
}

void on_sample(Call<void>& call, const void* /*sampler*/, const void* context, int32_t place) {
  answering.read_at = 0;
  on_apply_sampler(call);
  note_read(context, place);
  answering.read_at = 0;
}

// A negative length asks the caller to try again with more room.
int32_t on_token_to_text(Call<int32_t>& call) {
  const int32_t length = call.proceed();
  // The program has chosen its token without a sampler.
  if (!answering.sampler_call) answering.read_at = 0;
  if (length < 0 || answering.unshown == 0 || this_thread.call) return length;
  --answering.unshown;
  if (Lane* lane = event_lane()) lane->events.add(capture::TokenShown{Clock::now()});
  return length;
}

// A draft model's batches are timed as any others are. This is for drafts from n-grams, which have none.
void on_draft(Call<void>& call, const void* drafter) {
  const uint32_t batches = answering.batches;
  const Ticks start = Clock::now();
  call.proceed();
  if (drafter && answering.batches == batches) ggml::log_task(capture::TaskKind::kDrafting, start);
}

void mark(SequenceMarkKind kind, const void* handle, int32_t sequence, int32_t positions = 0) {
  if (Lane* lane = this_thread.call ? nullptr : event_lane())
    lane->events.add(capture::SequenceMark{Clock::now(), kind, address_of(handle), sequence, positions});
}

void on_set_sampler(const Module* /*module*/, const void* context, int32_t sequence) {
  mark(SequenceMarkKind::kSetSampler, context, sequence);
}

void on_shift(const Module* /*module*/, const void* memory, int32_t sequence, int32_t /*from*/, int32_t /*until*/,
              int32_t positions) {
  mark(SequenceMarkKind::kShift, memory, sequence, positions);
}

void on_copy(const Module* /*module*/, const void* memory, int32_t /*source*/, int32_t destination) {
  mark(SequenceMarkKind::kCopy, memory, destination);
}

constexpr std::array kHooks = {
    Hook{"llama_get_logits_ith", kForward<on_read_output>},
    Hook{"llama_get_sampled_token_ith", kForward<on_read_output>},
    Hook{"llama_sampler_sample", kForward<on_sample>},
    Hook{"llama_sampler_apply", kForward<on_apply_sampler>},
    Hook{"llama_token_to_piece", kForward<on_token_to_text>},
    Hook{"_Z24common_speculative_draftP18common_speculative", kForward<on_draft>},
    Hook{"?common_speculative_draft@@YAXPEAUcommon_speculative@@@Z", kForward<on_draft>},
    Hook{"llama_set_sampler", kWatch<on_set_sampler>},
    Hook{"llama_memory_seq_add", kWatch<on_shift>},
    Hook{"llama_memory_seq_cp", kWatch<on_copy>},
};

}  // namespace

void note_batch() { answering = {.sampler_call = answering.sampler_call, .batches = answering.batches + 1}; }

std::span<const Hook> answer_hooks() { return kHooks; }

}  // namespace opscope::record::serving
