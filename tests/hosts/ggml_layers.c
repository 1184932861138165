// Runs a few layers like a transformer's on any device, with nothing but ggml.
//
// usage: ggml_layers DEVICE GRAPHS [THREADS]
// Each graph has three layers of RMS_NORM, MUL, MUL_MAT, ROPE, SOFT_MAX and ADD. It prints the sum of the result.
// With - for GRAPHS, it answers each line `d N` with the nanoseconds that N graphs took.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef LAYERS
#define LAYERS 3
#define WIDTH 256
#define TOKENS 4
#endif
enum { kLayers = LAYERS, kWidth = WIDTH, kHeads = 4, kTokens = TOKENS };

static void fill(struct ggml_tensor* tensor) {
  static unsigned seed = 1;
  static float values[kWidth * kWidth];
  const int32_t positions[] = {0, 1, 2, 3};
  for (int64_t i = 0; i < ggml_nelements(tensor); ++i)
    values[i] = (float)((seed = seed * 1103515245 + 12345) >> 20) / 4096 - 0.5F;
  ggml_backend_tensor_set(tensor, tensor->type == GGML_TYPE_I32 ? (const void*)positions : values, 0,
                          ggml_nbytes(tensor));
}

static void answer_lines(ggml_backend_t backend, struct ggml_cgraph* graph) {
  for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long run = strtol(line + 1, NULL, 10); run > 0; --run) ggml_backend_graph_compute(backend, graph);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%lld\n", (end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec - start.tv_nsec);
  }
}

int main(int argc, char** argv) {
  ggml_backend_t backend = argc > 2 ? ggml_backend_init_by_name(argv[1], NULL) : NULL;
  if (!backend) return 2;
  if (ggml_backend_is_cpu(backend))
    ggml_backend_cpu_set_n_threads(backend, argc > 3 ? (int)strtol(argv[3], NULL, 10) : 2);
  struct ggml_context* context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* positions = ggml_new_tensor_1d(context, GGML_TYPE_I32, kTokens);
  struct ggml_tensor* x = ggml_new_tensor_2d(context, GGML_TYPE_F32, kWidth, kTokens);
  for (int layer = 0; layer < kLayers; ++layer) {
    struct ggml_tensor* weight =
        ggml_format_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, kWidth, kWidth), "blk.%d.up.weight", layer);
    struct ggml_tensor* y = ggml_format_name(ggml_rms_norm(context, x, 1e-5F), "norm-%d", layer);
    y = ggml_format_name(ggml_mul(context, y, ggml_new_tensor_1d(context, GGML_TYPE_F32, kWidth)), "scaled-%d", layer);
    y = ggml_format_name(ggml_mul_mat(context, weight, y), "up-%d", layer);
    y = ggml_rope(context, ggml_reshape_3d(context, y, kWidth / kHeads, kHeads, kTokens), positions, kWidth / kHeads,
                  0);
    y = ggml_format_name(ggml_soft_max(context, ggml_format_name(y, "rope-%d", layer)), "soft-%d", layer);
    x = ggml_format_name(ggml_add(context, ggml_reshape_2d(context, y, kWidth, kTokens), x), "out-%d", layer);
  }
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, x);
  if (!ggml_backend_alloc_ctx_tensors(context, backend)) return 1;
  for (struct ggml_tensor* it = ggml_get_first_tensor(context); it; it = ggml_get_next_tensor(context, it)) {
    if (it->op == GGML_OP_NONE) fill(it);
  }

  if (argv[2][0] == '-') answer_lines(backend, graph);
  static float result[kWidth * kTokens];
  for (long run = strtol(argv[2], NULL, 10); run > 0; --run) {
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return 1;
    ggml_backend_tensor_get(x, result, 0, sizeof result);
  }
  double sum = 0;
  for (int i = 0; i < kWidth * kTokens; ++i) sum += result[i] * (i % 7);
  printf("%.9g\n", sum);
  ggml_backend_free(backend);
  return 0;
}
