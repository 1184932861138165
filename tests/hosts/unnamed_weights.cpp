// Loads its weights as stable-diffusion.cpp did until mid 2026: they have no names, except as the keys of a map.
//
// It runs two convolutions of a synthetic network, and prints its weights' own names afterwards.
#include <ggml-backend.h>
#include <ggml-cpu.h>

#include <cstdio>
#include <map>
#include <set>
#include <string>

class ModelLoader {
 public:
  bool load_tensors(std::map<std::string, ggml_tensor*>& tensors, std::set<std::string> ignored, int threads,
                    bool maps);
};

// The signature is the original's, since the recorder finds the function by it.
// NOLINTBEGIN(readability-convert-member-functions-to-static, performance-unnecessary-value-param)
[[gnu::noinline]] bool ModelLoader::load_tensors(std::map<std::string, ggml_tensor*>& tensors,
                                                 std::set<std::string> ignored, int /*threads*/, bool /*maps*/) {
  for (const auto& [name, tensor] : tensors) {
    if (ignored.count(name) == 0) ggml_set_f32(tensor, 0.5F);
  }
  return true;
}
// NOLINTEND(readability-convert-member-functions-to-static, performance-unnecessary-value-param)

int main() {
  ggml_context* context = ggml_init({size_t{16} << 20, nullptr, false});
  std::map<std::string, ggml_tensor*> weights;
  ggml_tensor* image = ggml_set_f32(ggml_new_tensor_4d(context, GGML_TYPE_F32, 16, 16, 4, 1), 1);
  for (const std::string block : {"model.diffusion_model.input_blocks.5", "first_stage_model.decoder.up.5"}) {
    ggml_tensor* filter = weights[block + ".conv.weight"] = ggml_new_tensor_4d(context, GGML_TYPE_F16, 3, 3, 4, 4);
    image = ggml_conv_2d(context, filter, image, 1, 1, 1, 1, 1, 1);
  }
  if (!ModelLoader().load_tensors(weights, {}, 1, false)) return 1;
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, image);
  ggml_backend_t backend = ggml_backend_cpu_init();
  ggml_backend_cpu_set_n_threads(backend, 1);
  ggml_backend_graph_compute(backend, graph);
  for (const auto& [name, tensor] : weights) std::puts(ggml_get_name(tensor));
}
