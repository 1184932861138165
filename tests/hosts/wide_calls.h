// Functions of llama.cpp and ggml as a fork might declare them: with 22 more arguments after the usual ones. On x86-64
// and AArch64 these fill the integer and the floating-point registers, and go on to the stack.
#pragma once

#include <ggml-cpu.h>
#include <llama.h>

#define MORE_PARAMETERS                                                                                         \
  long i0, long i1, long i2, long i3, long i4, long i5, long i6, long i7, long i8, long i9, long i10, long i11, \
      double f0, double f1, double f2, double f3, double f4, double f5, double f6, double f7, double f8, double f9
#define MORE_INTEGERS -101, -102, -103, -104, -105, -106, -107, -108, -109, -110, -111, -112
#define MORE_REALS 0.1, 1.1, 2.1, 3.1, 4.1, 5.1, 6.1, 7.1, 8.1, 9.1
#define MORE MORE_INTEGERS, MORE_REALS

// Each row has the result, the name, the names of the usual parameters, and those parameters.
#define WIDE_FUNCTIONS(ROW)                                                                                     \
  ROW(struct llama_model*, llama_model_load_from_file, (path, options), const char* path,                       \
      struct llama_model_params options)                                                                        \
  ROW(struct llama_context*, llama_init_from_model, (model, options), struct llama_model* model,                \
      struct llama_context_params options)                                                                      \
  ROW(int32_t, llama_decode, (context, batch), struct llama_context* context, struct llama_batch batch)         \
  ROW(llama_token, llama_sampler_sample, (sampler, context, index), struct llama_sampler* sampler,              \
      struct llama_context* context, int32_t index)                                                             \
  ROW(size_t, llama_state_seq_get_data, (context, state, size, sequence), struct llama_context* context,        \
      uint8_t* state, size_t size, llama_seq_id sequence)                                                       \
  ROW(ggml_backend_t, ggml_backend_dev_init, (device, options), ggml_backend_dev_t device, const char* options) \
  ROW(ggml_backend_buffer_t, ggml_backend_buft_alloc_buffer, (type, size), ggml_backend_buffer_type_t type,     \
      size_t size)                                                                                              \
  ROW(struct ggml_cgraph*, ggml_new_graph, (context), struct ggml_context* context)                             \
  ROW(enum ggml_status, ggml_graph_compute, (graph, plan), struct ggml_cgraph* graph, struct ggml_cplan* plan)  \
  ROW(enum ggml_status, ggml_backend_graph_compute, (backend, graph), ggml_backend_t backend,                   \
      struct ggml_cgraph* graph)                                                                                \
  ROW(enum ggml_status, ggml_backend_graph_compute_async, (backend, graph), ggml_backend_t backend,             \
      struct ggml_cgraph* graph)

// Those that return nothing.
#define WIDE_PROCEDURES(ROW)                                                                                        \
  ROW(void, llama_set_n_threads, (context, threads, batch_threads), struct llama_context* context, int32_t threads, \
      int32_t batch_threads)                                                                                        \
  ROW(void, llama_memory_clear, (memory, data), llama_memory_t memory, bool data)                                   \
  ROW(void, llama_free, (context), struct llama_context* context)                                                   \
  ROW(void, ggml_backend_buffer_free, (buffer), ggml_backend_buffer_t buffer)

// In C each is called wide_NAME, and to the linker NAME.
#define DECLARE(result, name, arguments, ...) result wide_##name(__VA_ARGS__, MORE_PARAMETERS) __asm__(#name);
WIDE_FUNCTIONS(DECLARE)
WIDE_PROCEDURES(DECLARE)

// stable-diffusion.cpp's did have over twenty.
void* new_sd_ctx(const char* path, MORE_PARAMETERS);
