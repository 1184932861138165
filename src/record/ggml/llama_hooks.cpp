// llama.cpp's calls, from which the reader works out contexts, phases, tokens and depths. No token's value is read.
#include "record/ggml/calls.h"
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

using capture::CallKind;
using capture::MarkKind;

struct Llama {
  explicit Llama(const Module& owner) : module(owner) {}

  const Module& module;
  Import<void*(void*)> model_of{module, "llama_get_model"};
  Import<void*(void*)> memory_of{module, "llama_get_memory"};
  Import<int32_t(void*, int32_t)> last_position{module, "llama_memory_seq_pos_max"};
  Import<uint32_t(void*)> sequences{module, "llama_n_seq_max"};
  Import<uint32_t(void*)> context_tokens{module, "llama_n_ctx"};
  Import<uint32_t(void*)> batch_tokens{module, "llama_n_batch"};
  Import<uint32_t(void*)> microbatch_tokens{module, "llama_n_ubatch"};
  Import<int32_t(void*, char*, size_t)> describe{module, "llama_model_desc"};
  Import<uint64_t(void*)> model_bytes{module, "llama_model_size"};
  Import<int32_t(void*)> layers{module, "llama_model_n_layer"};
};

std::atomic<uint64_t> contexts_created = 0;
constinit thread_local const void* sampling = nullptr;

void announce_context(Lane& lane, const Llama& llama, void* context, bool created) {
  if (created) contexts_created.fetch_add(1, std::memory_order_relaxed);
  if (!lane.needs_definition(mix(address_of(context), contexts_created.load(std::memory_order_relaxed)))) return;
  const auto ask = [](const auto& function, void* object) { return function && object ? function(object) : 0; };
  void* model = ask(llama.model_of, context);
  std::array<char, 128> description{};
  if (model && llama.describe) llama.describe(model, description.data(), description.size() - 1);
  lane.events.add(capture::ContextInfo{
      Clock::now(), address_of(context), address_of(ask(llama.memory_of, context)), created, description.data(),
      ask(llama.model_bytes, model), static_cast<uint32_t>(ask(llama.layers, model)),
      ask(llama.context_tokens, context), ask(llama.batch_tokens, context), ask(llama.microbatch_tokens, context)});
}

// How far each sequence has come. Asked before and after a batch, it tells the batch's contents in every version,
// including those whose batches are opaque.
capture::List<int32_t, 256> next_positions(const Llama& llama, void* context) {
  capture::List<int32_t, 256> positions;
  void* memory = llama.memory_of && llama.last_position && llama.sequences ? llama.memory_of(context) : nullptr;
  const uint32_t count = memory ? llama.sequences(context) : 0;
  while (positions.size < count && !positions.full()) {
    positions.push(llama.last_position(memory, static_cast<int32_t>(positions.size)) + 1);
  }
  return positions;
}

// The head of llama_batch, which has stayed the same since before ggml's backends.
struct Batch {
  int32_t tokens;
  const void* ids;
  const void* embeddings;
  const void* positions;
  const void* sequence_counts;
  const int32_t* const* sequences;
  const int8_t* wants_logits;
};

int32_t count_outputs(const Batch& batch, int32_t sequence) {
  if (!batch.wants_logits || !batch.sequences) return -1;
  int32_t outputs = 0;
  for (int32_t i = 0; i < batch.tokens; ++i)
    outputs += batch.wants_logits[i] && batch.sequences[i] && batch.sequences[i][0] == sequence ? 1 : 0;
  return outputs;
}

__attribute__((always_inline)) inline int32_t run_batch(auto& call, void* context, CallKind kind, const Batch& batch) {
  const CallScope scope;
  const Llama* llama = context && scope.lane() ? per_module<Llama>(call.module) : nullptr;
  if (!llama) return call.proceed();
  announce_context(*scope.lane(), *llama, context, false);
  scope.begin(kind, context, static_cast<uint32_t>(batch.tokens));
  const auto before = next_positions(*llama, context);
  const int32_t status = call.proceed();
  const auto after = next_positions(*llama, context);
  for (size_t i = 0; i < after.size; ++i) {
    const auto sequence = static_cast<int32_t>(i);
    const int32_t added = after.items[i] - before.items[i];
    if (added > 0)
      scope.lane()->events.add(
          capture::BatchSequence{sequence, before.items[i], added, count_outputs(batch, sequence)});
  }
  scope.end(status);
  return status;
}

template <CallKind kKind>
int32_t on_batch(Call<int32_t, kManyStackWords>& call, void* context) {
  return run_batch(call, context, kKind, call.structure_at<Batch>(1));
}

int32_t on_process(Call<int32_t>& call, void* context, int type) {
  return run_batch(call, context, type == 0 ? CallKind::kEncode : CallKind::kDecode, {});
}

void* on_create_context(Call<void*, kManyStackWords>& call) {
  const CallScope scope;
  scope.begin(CallKind::kCreateContext);
  void* context = call.proceed();
  const Llama* llama = context && scope.lane() ? per_module<Llama>(call.module) : nullptr;
  if (llama) announce_context(*scope.lane(), *llama, context, true);
  scope.end(context ? 0 : -1);
  return context;
}

template <MarkKind kKind>
void on_mark(const Module* /*module*/, void* handle) {
  if (Lane* lane = this_thread.call ? nullptr : event_lane()) {
    lane->events.add(capture::Mark{Clock::now(), kKind, address_of(handle)});
  }
}

void on_sample(Call<void>& call) {
  const Outermost outermost(sampling);
  const Ticks start = Clock::now();
  call.proceed();
  if (outermost) log_task(capture::TaskKind::kSampling, start);
}

// llama-bench saves the context between filling it to a depth and the test itself.
void on_save_state(const Module* /*module*/) { ++sampling_era; }

constexpr std::array kHooks = {
    Hook{"llama_state_seq_get_data", kWatch<on_save_state>},
    Hook{"llama_model_load_from_file", kForward<on_load>},
    Hook{"llama_load_model_from_file", kForward<on_load>},
    Hook{"llama_model_load_from_file_ptr", kForward<on_load>},
    Hook{"llama_model_load_from_splits", kForward<on_load>},
    Hook{"llama_init_from_model", kForward<on_create_context>},
    Hook{"llama_new_context_with_model", kForward<on_create_context>},
    Hook{"llama_decode", kForward<on_batch<CallKind::kDecode>>},
    Hook{"llama_encode", kForward<on_batch<CallKind::kEncode>>},
    Hook{"llama_process", kForward<on_process>},
    Hook{"llama_memory_clear", kWatch<on_mark<MarkKind::kClearMemory>>},
    Hook{"llama_kv_self_clear", kWatch<on_mark<MarkKind::kClearMemory>>},
    Hook{"llama_set_n_threads", kWatch<on_mark<MarkKind::kSetThreads>>},
    Hook{"llama_perf_context_reset", kWatch<on_mark<MarkKind::kResetCounters>>},
    Hook{"llama_free", kWatch<on_mark<MarkKind::kFreeContext>>},
    Hook{"llama_sampler_sample", kForward<on_sample>},
    Hook{"llama_sampler_apply", kForward<on_sample>},
};

}  // namespace

std::span<const Hook> llama_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
