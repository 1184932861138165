// A ggml program that marks its own phases: 3 graphs of an ADD as "encoder", then 5 of a MUL as "decoder".
#include <ggml-cpu.h>
#include <ggml.h>
#include <opscope/opscope.h>

static void compute(struct ggml_context* context, struct ggml_tensor* result, const char* name, int graphs) {
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, result);
  const opscope_scope phase = opscope_phase_begin(name);
  for (int i = 0; i < graphs; ++i) ggml_graph_compute_with_ctx(context, graph, 1);
  opscope_end(phase);
}

int main(void) {
  struct ggml_context* context = ggml_init((struct ggml_init_params){16 << 20, NULL, false});
  struct ggml_tensor* input = ggml_set_zero(ggml_new_tensor_1d(context, GGML_TYPE_F32, 4096));
  compute(context, ggml_add(context, input, input), "encoder", 3);
  compute(context, ggml_mul(context, input, input), "decoder", 5);
  ggml_free(context);
  return 0;
}
