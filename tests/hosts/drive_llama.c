// Runs llama.cpp a batch at a time, as told on standard input, for tests and benchmarks to time or to count.
//
// usage: drive_llama MODEL [threads=N] [gpu_layers=N] [context=N] [cpu_moe=1] [callback=1] [hash=1] [flash=0]
//   [split_mode=N], where 1 splits the model over GPUs by layer and 3 by tensor
//   [first_share=N], to give the first of two GPUs N times as much as the second
// Commands: `p N` reads N tokens of prompt, `d N` decodes N tokens, `c 0` clears the context and `n 0` makes a new one.
// `h 0` takes the recorder's hooks out and `h 1` puts them back. Each answers with its
// nanoseconds and a hash of all logits so far. With callback=1, ggml's eval callback counts ops, printed at the end.
#include <dlfcn.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "switch_hooks.h"

enum { kMaxOps = 256, kMaxBatch = 2048, kMaxPath = 1024, kMaxDevices = 128 };

static const char* op_names[kMaxOps];
// Newer builds flag the nodes that they compute, but call back for the others too.
enum { kComputeFlag = 16 };
static long op_counts[2][kMaxOps];
static bool flags_computed_nodes;

static long option(int argc, char** argv, const char* name, long fallback) {
  const size_t length = strlen(name);
  for (int i = 2; i < argc; ++i) {
    if (strncmp(argv[i], name, length) == 0 && argv[i][length] == '=') return strtol(argv[i] + length + 1, NULL, 10);
  }
  return fallback;
}

static long long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static bool count_op(struct ggml_tensor* node, bool asking, void* unused) {
  (void)unused;
  const enum ggml_op op = node->op;
  const bool is_view = op == GGML_OP_NONE || op == GGML_OP_VIEW || op == GGML_OP_RESHAPE || op == GGML_OP_PERMUTE ||
                       op == GGML_OP_TRANSPOSE;
  if (asking) return !is_view;
  if (is_view || ggml_nelements(node) == 0) return true;
  int slot = 0;
  while (op_names[slot] && op_names[slot] != ggml_op_desc(node)) ++slot;
  op_names[slot] = ggml_op_desc(node);
  ++op_counts[(node->flags & kComputeFlag) != 0][slot];
  flags_computed_nodes |= node->flags & kComputeFlag;
  return true;
}

static void log_errors(enum ggml_log_level level, const char* text, void* unused) {
  (void)unused;
  if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static struct llama_model* load_model(int argc, char** argv) {
  llama_log_set(log_errors, NULL);
  ggml_backend_load_all();
  llama_backend_init();
  struct llama_model_params model_options = llama_model_default_params();
  model_options.n_gpu_layers = (int)option(argc, argv, "gpu_layers", 0);
  model_options.split_mode = (enum llama_split_mode)option(argc, argv, "split_mode", model_options.split_mode);
  static float shares[kMaxDevices] = {0, 1};
  shares[0] = (float)option(argc, argv, "first_share", 0);
  if (shares[0] > 0) model_options.tensor_split = shares;
  const struct llama_model_tensor_buft_override experts_on_cpu[] = {{"_exps", ggml_backend_cpu_buffer_type()},
                                                                    {NULL, NULL}};
  if (option(argc, argv, "cpu_moe", 0)) model_options.tensor_buft_overrides = experts_on_cpu;
  return llama_model_load_from_file(argv[1], model_options);
}

static struct llama_context* new_context(struct llama_model* model, int argc, char** argv) {
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = (uint32_t)option(argc, argv, "context", 2048);
  options.n_threads = options.n_threads_batch = (int)option(argc, argv, "threads", 2);
  if (option(argc, argv, "callback", 0)) options.cb_eval = count_op;
#ifdef LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY  // as new as the choice of flash attention
  if (!option(argc, argv, "flash", 1)) options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
#endif
  return llama_init_from_model(model, options);
}

// Goes on in a child that talks through two named pipes, and loads the recorder if one is named. Such twins share the
// pages of the weights, whose place in memory otherwise moves a process's speed by more than the recorder does.
static void fork_twin(const char* line) {
  char input[kMaxPath];
  char output[kMaxPath];
  char recorder[kMaxPath] = "";
  // Newer builds use OpenMP as they load, and libgomp's child would wait for threads that it does not have.
  enum { kPauseHard = 2 };
  int (*end_threads)(int) = NULL;
  *(void**)&end_threads = dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
  if (end_threads) end_threads(kPauseHard);
  if (sscanf(line, "f %1023[^\t]\t%1023[^\t]\t%1023[^\n]", input, output, recorder) < 2 || fork() != 0) return;
  setsid();
  if (!freopen(input, "r", stdin) || !freopen(output, "w", stdout) || (recorder[0] && !dlopen(recorder, RTLD_NOW)))
    exit(1);
  printf("%d\n", getpid());
  fflush(stdout);
}

int main(int argc, char** argv) {
  struct llama_model* model = argc > 1 ? load_model(argc, argv) : NULL;
  struct llama_context* context = model ? new_context(model, argc, argv) : NULL;
  if (!context) return 1;
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
  const bool hashing = option(argc, argv, "hash", 0);
  static llama_token tokens[kMaxBatch];
  unsigned long long hash = 0;
  unsigned seed = 1;
  for (char line[4 * kMaxPath]; fgets(line, sizeof line, stdin);) {
    if (line[0] == 'f') {
      fork_twin(line);
      continue;
    }
    const int count = (int)strtol(line + 1, NULL, 10);
    const int batch = line[0] == 'p' ? count : 1;
    if (line[0] == 'c') llama_memory_clear(llama_get_memory(context), false);
    if (line[0] == 'h' && !switch_hooks(count != 0)) return 1;
    if (line[0] == 'n') {
      llama_free(context);
      context = new_context(model, argc, argv);
    }
    const long long start_ns = now_ns();
    for (int done = 0; line[0] != 'h' && done < count && batch <= kMaxBatch; done += batch) {
      for (int i = 0; i < batch; ++i) tokens[i] = (llama_token)((seed = seed * 1103515245 + 12345) >> 8) % vocabulary;
      if (llama_decode(context, llama_batch_get_one(tokens, batch)) != 0) return 1;
      const uint32_t* logits = (const uint32_t*)llama_get_logits_ith(context, -1);
      for (int i = 0; hashing && i < vocabulary; ++i) hash = (hash ^ logits[i]) * 0x100000001B3ULL;
    }
    printf("%lld %llx\n", now_ns() - start_ns, hash);
    fflush(stdout);
  }
  const long* counts = op_counts[flags_computed_nodes];
  for (int slot = 0; op_names[slot]; ++slot) {
    if (counts[slot] > 0) printf("op %s %ld\n", op_names[slot], counts[slot]);
  }
  llama_free(context);
  return 0;
}
