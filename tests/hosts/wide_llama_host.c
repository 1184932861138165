// Calls each function of wide_calls.h once, in earnest, and prints the results and which of its imports are hooked.
//
// usage: wide_llama_host MODEL
#include <stdio.h>

#include "wide_calls.h"

void print_hooked_imports(void);

static bool use_llama(const char* path) {
  struct llama_model* model = wide_llama_model_load_from_file(path, llama_model_default_params(), MORE);
  struct llama_context* context =
      model ? wide_llama_init_from_model(model, llama_context_default_params(), MORE) : NULL;
  if (!context) return false;
  wide_llama_set_n_threads(context, 1, 1, MORE);
  llama_token tokens[] = {1, 300, 400};
  if (wide_llama_decode(context, llama_batch_get_one(tokens, 3), MORE) != 0) return false;
  printf("token %d\n", wide_llama_sampler_sample(llama_sampler_init_greedy(), context, -1, MORE));
  static uint8_t state[1 << 20];
  printf("state %zu\n", wide_llama_state_seq_get_data(context, state, sizeof state, 0, MORE));
  wide_llama_memory_clear(llama_get_memory(context), true, MORE);
  wide_llama_free(context, MORE);
  return true;
}

static bool use_ggml(void) {
  ggml_backend_t backend = wide_ggml_backend_dev_init(ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0), NULL, MORE);
  ggml_backend_cpu_set_n_threads(backend, 1);
  wide_ggml_backend_buffer_free(wide_ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), 64, MORE), MORE);
  struct ggml_context* context = ggml_init((struct ggml_init_params){1 << 20, NULL, false});
  struct ggml_tensor* square = ggml_sqr_inplace(context, ggml_new_f32(context, 2));
  struct ggml_cgraph* graph = wide_ggml_new_graph(context, MORE);
  ggml_build_forward_expand(graph, square);
  struct ggml_cplan plan = ggml_graph_plan(graph, 1, NULL);
  const bool computed = wide_ggml_graph_compute(graph, &plan, MORE) == GGML_STATUS_SUCCESS &&
                        wide_ggml_backend_graph_compute(backend, graph, MORE) == GGML_STATUS_SUCCESS &&
                        wide_ggml_backend_graph_compute_async(backend, graph, MORE) == GGML_STATUS_SUCCESS;
  printf("squared thrice %g\n", ggml_get_f32_1d(square, 0));
  return computed;
}

int main(int argc, char** argv) {
  llama_backend_init();
  if (argc != 2 || !use_llama(argv[1]) || !use_ggml() || new_sd_ctx(argv[1], MORE) != argv[1]) return 1;
  print_hooked_imports();
  return 0;
}
