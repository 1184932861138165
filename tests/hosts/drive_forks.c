// A graph that ggml's CUDA backend forks into three streams under GGML_CUDA_GRAPH_OPT=1, which it declines to do for a
// llama. It takes the commands of drive_llama.c, of which `d N` computes the graph N times and `h N` switches the
// hooks.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "switch_hooks.h"

enum { kWidth = 2048, kLayers = 24, kBranches = 3 };

static long long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// The backend forks after a node of this name, and only if no two branches share memory, which outputs never do.
static struct ggml_tensor* add_layer(struct ggml_context* weights, struct ggml_context* nodes,
                                     struct ggml_cgraph* graph, struct ggml_tensor* x, int layer) {
  struct ggml_tensor* norm = ggml_format_name(ggml_rms_norm(nodes, x, 1e-5F), "attn_norm-%d", layer);
  ggml_set_output(norm);
  struct ggml_tensor* branches[kBranches];
  for (int i = 0; i < kBranches; ++i) {
    struct ggml_tensor* matrix = ggml_new_tensor_2d(weights, GGML_TYPE_F16, kWidth, kWidth);
    struct ggml_tensor* product =
        ggml_mul_mat(nodes, ggml_format_name(matrix, "blk.%d.attn_%c.weight", layer, "qkv"[i]), norm);
    ggml_set_output(product);
    ggml_set_output(branches[i] = ggml_tanh(nodes, product));
    ggml_build_forward_expand(graph, branches[i]);
  }
  return ggml_sub(nodes, ggml_add(nodes, branches[0], branches[1]), branches[2]);
}

static void fill(struct ggml_context* weights) {
  static ggml_fp16_t halves[kWidth * (kWidth + 1)];
  unsigned seed = 1;
  for (int i = 0; i < kWidth * (kWidth + 1); ++i)
    halves[i] = ggml_fp32_to_fp16((float)((seed = seed * 1103515245 + 12345) >> 24) / 4096 - 0.03F);
  static float values[kWidth];
  for (int i = 0; i < kWidth; ++i) values[i] = 30 * ggml_fp16_to_fp32(halves[i]);
  // Each matrix starts elsewhere in the halves, so that a mix-up between the branches would change the result.
  int start = 0;
  for (struct ggml_tensor* it = ggml_get_first_tensor(weights); it; it = ggml_get_next_tensor(weights, it))
    ggml_backend_tensor_set(it, it->type == GGML_TYPE_F32 ? (void*)values : halves + ++start, 0, ggml_nbytes(it));
}

int main(void) {
  ggml_backend_load_all();
  ggml_backend_t backends[] = {ggml_backend_init_best(), ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL)};
  struct ggml_context* weights = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_context* nodes = ggml_init((struct ggml_init_params){1 << 22, NULL, true});
  struct ggml_cgraph* graph = ggml_new_graph(nodes);
  struct ggml_tensor* x = ggml_new_tensor_1d(weights, GGML_TYPE_F32, kWidth);
  for (int layer = 0; layer < kLayers; ++layer) x = add_layer(weights, nodes, graph, x, layer);
  ggml_set_output(x);
  ggml_build_forward_expand(graph, x);
  ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors(weights, backends[0]),
                                GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  fill(weights);
  ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, 2, GGML_DEFAULT_GRAPH_SIZE, false, false);
  if (!ggml_backend_sched_alloc_graph(scheduler, graph)) return 1;
  unsigned long long hash = 0;
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    const long count = strtol(line + 1, NULL, 10);
    if (line[0] == 'h' && !switch_hooks(count != 0)) return 1;
    const long long start_ns = now_ns();
    for (long run = 0; line[0] == 'd' && run < count; ++run) {
      static uint32_t result[kWidth];
      if (ggml_backend_sched_graph_compute(scheduler, graph) != GGML_STATUS_SUCCESS) return 1;
      ggml_backend_tensor_get(x, result, 0, sizeof result);
      for (int i = 0; i < kWidth; ++i) hash = (hash ^ result[i]) * 0x100000001B3ULL;
    }
    printf("%lld %llx\n", now_ns() - start_ns, hash);
    fflush(stdout);
  }
  return 0;
}
