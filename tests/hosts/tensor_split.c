// Two products, split over two CPU devices by the Meta backend, as `-sm tensor` splits them over GPUs.
//
// Each device sums half of the second product, so the result is only right after their all-reduce. All values are 1,
// and each of five runs prints 64 * 64 + 1. -DHAS_REPEATS is for a ggml whose split states have `nr`.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdio.h>
#include <string.h>

enum { kWidth = 64, kDevices = 2, kRuns = 5 };

static struct ggml_backend_meta_split_state split(const struct ggml_tensor* tensor, void* unused) {
  (void)unused;
  struct ggml_backend_meta_split_state state = {.axis = GGML_BACKEND_SPLIT_AXIS_MIRRORED, .n_segments = 1};
#ifdef HAS_REPEATS
  state.nr[0] = 1;
#endif
  if (strcmp(tensor->name, "up") == 0) state.axis = GGML_BACKEND_SPLIT_AXIS_1;
  if (strcmp(tensor->name, "down") == 0) state.axis = GGML_BACKEND_SPLIT_AXIS_0;
  if (state.axis != GGML_BACKEND_SPLIT_AXIS_MIRRORED) state.ne[0] = state.ne[1] = kWidth / kDevices;
  return state;
}

static struct ggml_tensor* matrix(struct ggml_context* context, const char* name, int rows) {
  return ggml_set_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, kWidth, rows), name);
}

int main(void) {
  ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
  ggml_backend_dev_t devices[kDevices] = {cpu, cpu};
  ggml_backend_t backend = ggml_backend_dev_init(ggml_backend_meta_device(devices, kDevices, split, NULL), NULL);

  struct ggml_context* weights = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* up = matrix(weights, "up", kWidth);
  struct ggml_tensor* down = matrix(weights, "down", kWidth);
  struct ggml_tensor* input = matrix(weights, "input", 1);
  ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors(weights, backend), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  static float values[kWidth * kWidth];
  for (int i = 0; i < kWidth * kWidth; ++i) values[i] = 1;
  for (struct ggml_tensor* it = ggml_get_first_tensor(weights); it; it = ggml_get_next_tensor(weights, it))
    ggml_backend_tensor_set(it, values, 0, ggml_nbytes(it));

  struct ggml_context* nodes = ggml_init((struct ggml_init_params){1 << 22, NULL, true});
  struct ggml_tensor* output = ggml_add(nodes, ggml_mul_mat(nodes, down, ggml_mul_mat(nodes, up, input)), input);
  ggml_set_output(output);
  struct ggml_cgraph* graph = ggml_new_graph(nodes);
  ggml_build_forward_expand(graph, output);
  if (!ggml_gallocr_alloc_graph(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend)), graph)) return 1;
  for (int run = 0; run < kRuns; ++run) {
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return 1;
    ggml_backend_tensor_get(output, values, 0, ggml_nbytes(output));
    printf("%g\n", values[0]);
  }
  return 0;
}
