// What tells the phases of whisper.cpp, stable-diffusion.cpp and other programs, beyond their graphs.
#include "record/ggml/calls.h"
#include "record/ggml/hooks.h"

namespace opscope::record::ggml {
namespace {

void on_new_graph(const Module* /*module*/) {
  if (!this_thread.call && !this_thread.graph) this_thread.building_since = Clock::now();
}

int on_mel(Call<int>& call) {
  const CallScope scope;
  scope.begin(capture::CallKind::kMel);
  const int status = call.proceed();
  scope.end(status);
  return status;
}

// stable-diffusion.cpp calls this after each sampling step, whether or not it shows a bar.
void on_progress(const Module* /*module*/) {
  if (Lane* lane = event_lane()) lane->events.add(capture::Mark{Clock::now(), capture::MarkKind::kProgress, 0});
}

constexpr std::array kHooks = {
    Hook{"ggml_new_graph", kWatch<on_new_graph>},
    Hook{"ggml_new_graph_custom", kWatch<on_new_graph>},
    Hook{"whisper_init_from_file_with_params", kForward<on_load>},
    Hook{"whisper_pcm_to_mel_with_state", kForward<on_mel>},
    Hook{"new_sd_ctx", kForward<on_load>},
    Hook{"_Z15pretty_progressiif", kWatch<on_progress>},
};

}  // namespace

std::span<const Hook> program_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
