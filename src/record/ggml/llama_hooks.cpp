// llama.cpp's calls, from which the reader works out contexts, phases, tokens and depths.
#include "record/ggml/calls.h"
#include "record/ggml/hooks.h"
#include "record/serving/batches.h"
#include "record/serving/serving.h"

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

void announce_context(Lane& lane, const Llama& llama, void* context, bool created) {
  if (created) contexts_created.fetch_add(1, std::memory_order_relaxed);
  if (!lane.needs_definition(mix(address_of(context), contexts_created.load(std::memory_order_relaxed)))) return;
  const auto ask = [](const auto& function, void* object) { return function && object ? function(object) : 0; };
  void* model = ask(llama.model_of, context);
  std::array<char, 128> description{};
  if (model && llama.describe) llama.describe(model, description.data(), description.size() - 1);
  lane.events.add(capture::ContextInfo{Clock::now(), address_of(context), address_of(ask(llama.memory_of, context)),
                                       created, description.data(), ask(llama.model_bytes, model),
                                       static_cast<uint32_t>(ask(llama.layers, model)),
                                       ask(llama.context_tokens, context), ask(llama.batch_tokens, context),
                                       ask(llama.microbatch_tokens, context), ask(llama.sequences, context)});
}

// Asked before and after a batch, this tells which sequences it advanced, even if its tokens cannot be seen.
serving::NextPositions next_positions(const Llama& llama, void* context) {
  serving::NextPositions positions;
  void* memory = llama.memory_of && llama.last_position && llama.sequences ? llama.memory_of(context) : nullptr;
  const uint32_t count = memory ? llama.sequences(context) : 0;
  while (positions.size < count && !positions.full()) {
    positions.push(llama.last_position(memory, static_cast<int32_t>(positions.size)) + 1);
  }
  return positions;
}

__attribute__((always_inline)) inline int32_t run_batch(auto& call, void* context, CallKind kind,
                                                        const serving::Batch& batch) {
  const CallScope scope;
  const Llama* llama = context && scope.lane() ? per_module<Llama>(call.module) : nullptr;
  if (!llama) return call.proceed();
  announce_context(*scope.lane(), *llama, context, false);
  scope.begin(kind, context, static_cast<uint32_t>(batch.size()));
  serving::note_batch();
  const auto before = next_positions(*llama, context);
  const int32_t status = call.proceed();
  // A batch's lists are read only once llama.cpp has accepted them, and only in versions whose layout is known.
  const bool is_readable = status == 0 && llama->memory_of;
  serving::record_sequences(*scope.lane(), context, is_readable ? batch : serving::Batch(), before,
                            next_positions(*llama, context));
  scope.end(status);
  return status;
}

template <CallKind kKind>
int32_t on_batch(Call<int32_t, kManyStackWords>& call, void* context) {
  return run_batch(call, context, kKind, serving::Batch(call.structure_at<serving::PlainBatch>(1)));
}

int32_t on_process(Call<int32_t>& call, void* context, int type, const void* batch) {
  return run_batch(call, context, type == 0 ? CallKind::kEncode : CallKind::kDecode, serving::Batch::filled_as(batch));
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
};

}  // namespace

std::span<const Hook> llama_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
