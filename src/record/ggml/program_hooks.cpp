// What tells the phases of whisper.cpp, stable-diffusion.cpp and other programs, beyond their graphs.
#include "record/ggml/calls.h"
#include "record/ggml/hooks.h"
#include "record/ggml/weight_names.h"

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

void on_load_tensors(const Module* /*module*/, void* /*loader*/, const void* tensors_by_name) {
  remember_weight_names(tensors_by_name);
}

constexpr std::array kHooks = {
    Hook{"ggml_new_graph", kWatch<on_new_graph>},
    Hook{"ggml_new_graph_custom", kWatch<on_new_graph>},
    Hook{"whisper_init_from_file_with_params", kForward<on_load>},
    Hook{"whisper_pcm_to_mel_with_state", kForward<on_mel>},
    Hook{"new_sd_ctx", kForward<on_load>},
    Hook{"_Z15pretty_progressiif", kWatch<on_progress>},
    // ModelLoader::load_tensors(std::map<std::string, ggml_tensor*>&, std::set<std::string>, int, bool)
    Hook{"_ZN11ModelLoader12load_tensorsERSt3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEP11ggml_"
         "tensorSt4lessIS6_ESaISt4pairIKS6_S8_EEESt3setIS6_SA_SaIS6_EEib",
         kWatch<on_load_tensors>},
};

}  // namespace

std::span<const Hook> program_hooks() { return kHooks; }

}  // namespace opscope::record::ggml
