// Allocates, copies and computes on the CPU without needing any name, then lists the names that ggml gives as NULL.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdio.h>

#define PRINT_IF_NULL(function, ...) \
  if (!function(__VA_ARGS__)) puts("null " #function)

int main(void) {
  ggml_backend_dev_t device = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
  ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
  ggml_backend_cpu_set_n_threads(backend, 1);
  struct ggml_context* context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* vector = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4);
  struct ggml_tensor* product = ggml_mul_mat(context, vector, vector);
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, product);
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
  for (int run = 0; run < 3; ++run) {
    float values[] = {1, 2, 3, (float)run};
    ggml_backend_tensor_set(vector, values, 0, sizeof values);
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return 1;
    ggml_backend_tensor_get(product, values, 0, sizeof *values);
    printf("%g\n", values[0]);
  }

  PRINT_IF_NULL(ggml_version);
  PRINT_IF_NULL(ggml_commit);
  PRINT_IF_NULL(ggml_backend_dev_description, device);
  PRINT_IF_NULL(ggml_backend_dev_name, device);
  PRINT_IF_NULL(ggml_backend_buffer_name, buffer);
  PRINT_IF_NULL(ggml_backend_buft_name, ggml_backend_buffer_get_type(buffer));
  PRINT_IF_NULL(ggml_backend_name, backend);
  PRINT_IF_NULL(ggml_op_name, product->op);
  PRINT_IF_NULL(ggml_op_desc, product);
  PRINT_IF_NULL(ggml_type_name, product->type);
  PRINT_IF_NULL(ggml_get_name, product);
  ggml_backend_buffer_free(buffer);
  ggml_backend_free(backend);
  return 0;
}
