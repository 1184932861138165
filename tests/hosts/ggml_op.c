// Computes one op on the CPU, from the files a, b, c and d in the current folder into the file `result`.
//
// usage: ggml_op product WEIGHT_NAME WIDTH ROWS COLUMNS [repack]      a is q4_0, and b is f32
//        ggml_op attention SCALE HEAD_SIZE HEADS KV_HEADS QUERIES KEYS   a is q in f32; k, v and a mask d, if any, are
//        f16 ggml_op log COUNT                                            the logarithm of 2a, in place
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char** words;
static char data[1 << 22];

static long number(int position) { return strtol(words[position], NULL, 10); }

static struct ggml_context* new_context(void) { return ggml_init((struct ggml_init_params){1 << 20, NULL, true}); }

static void load(struct ggml_tensor* tensor, const char* path) {
  FILE* file = tensor ? fopen(path, "rb") : NULL;
  if (!file) return;
  if (ggml_nbytes(tensor) > sizeof data || fread(data, 1, sizeof data, file) != ggml_nbytes(tensor)) exit(2);
  ggml_backend_tensor_set(tensor, data, 0, ggml_nbytes(tensor));
  fclose(file);
}

static ggml_backend_buffer_type_t repacking_type(void) {
  ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
  const ggml_backend_dev_get_extra_bufts_t extra_types =
      (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts");
  for (ggml_backend_buffer_type_t* type = extra_types(ggml_backend_reg_dev_get(cpu, 0)); *type; ++type) {
    if (strcmp(ggml_backend_buft_name(*type), "CPU_REPACK") == 0) return *type;
  }
  exit(3);
}

int main(int argc, char** argv) {
  words = argv;
  ggml_backend_t backend = ggml_backend_cpu_init();
  struct ggml_context* context = new_context();
  struct ggml_tensor* in[4] = {NULL};
  struct ggml_tensor* result = NULL;
  if (argc > 5 && strcmp(argv[1], "product") == 0) {
    struct ggml_context* weights = new_context();
    in[0] = ggml_set_name(ggml_new_tensor_2d(weights, GGML_TYPE_Q4_0, number(3), number(4)), argv[2]);
    ggml_backend_alloc_ctx_tensors_from_buft(weights, argc > 6 ? repacking_type() : ggml_backend_cpu_buffer_type());
    if (argc > 6 && !in[0]->extra) return 3;
    in[1] = ggml_new_tensor_2d(context, GGML_TYPE_F32, number(3), number(5));
    result = ggml_mul_mat(context, in[0], in[1]);
  } else if (argc > 7) {
    in[0] = ggml_new_tensor_3d(context, GGML_TYPE_F32, number(3), number(6), number(4));
    for (int i = 1; i < 3; ++i) in[i] = ggml_new_tensor_3d(context, GGML_TYPE_F16, number(3), number(7), number(5));
    if (access("d", R_OK) == 0) in[3] = ggml_new_tensor_2d(context, GGML_TYPE_F16, number(7), number(6));
    result = ggml_flash_attn_ext(context, in[0], in[1], in[2], in[3], strtof(argv[2], NULL), 0, 0);
  } else if (argc > 2) {
    in[0] = ggml_new_tensor_1d(context, GGML_TYPE_F32, number(2));
    result = ggml_log_inplace(context, ggml_set_name(ggml_scale(context, in[0], 2), "doubled"));
  } else {
    return 2;
  }
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, ggml_set_name(result, "result"));
  ggml_backend_alloc_ctx_tensors(context, backend);
  for (int i = 0; i < 4; ++i) load(in[i], (char[]){(char)('a' + i), 0});
  if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return 1;
  FILE* file = fopen("result", "wb");
  return !file || fwrite(result->data, ggml_nbytes(result), 1, file) != 1 || fclose(file) != 0;
}
