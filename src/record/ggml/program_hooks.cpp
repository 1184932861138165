// What tells the phases of whisper.cpp, stable-diffusion.cpp and other programs, beyond their graphs.
#include "record/ggml/calls.h"
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

// Serves the function that takes a size too.
abi::Graph* on_new_graph(Original<abi::Graph*(abi::Context*, size_t, uint64_t)> original, abi::Context* context,
                         size_t size, uint64_t gradients) {
  if (!this_thread.call && !this_thread.graph) this_thread.building_since = Clock::now();
  return original.call(context, size, gradients);
}

int on_mel(Original<int(void*, void*, const float*, int, int)> original, void* context, void* state,
           const float* samples, int count, int threads) {
  const CallScope call;
  call.begin(capture::CallKind::kMel);
  const int status = original.call(context, state, samples, count, threads);
  call.end(status);
  return status;
}

// stable-diffusion.cpp calls this after each sampling step, whether or not it shows a bar.
void on_progress(Original<void(int, int, float)> original, int step, int steps, float seconds) {
  if (Lane* lane = event_lane()) lane->events.add(capture::Mark{Clock::now(), capture::MarkKind::kProgress, 0});
  original.call(step, steps, seconds);
}

constexpr std::array kHooks = {
    Hook{"ggml_new_graph", kWrap<on_new_graph>},
    Hook{"ggml_new_graph_custom", kWrap<on_new_graph>},
    Hook{"whisper_init_from_file_with_params", kWrap<on_load<void*, abi::OpaqueArgument>>},
    Hook{"whisper_pcm_to_mel_with_state", kWrap<on_mel>},
    Hook{"new_sd_ctx", kWrap<on_load<void*>>},
    Hook{"_Z15pretty_progressiif", kWrap<on_progress>},
};

}  // namespace

std::span<const Hook> program_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
