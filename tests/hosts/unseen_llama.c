// Computes batches through a llama_decode that no hook sees, as a program with its own llama.cpp does.
//
// usage: unseen_llama MODEL GPU_LAYERS UNIFIED FLASH
// Each line of the input is a batch, such as `0:5 2:1`: five more tokens of sequence 0 and one of sequence 2, with the
// logits of each one's last. `keep 2:3` leaves sequence 2 with its first three tokens, and `shift 2:3` drops three.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSequences = 4, kMostTokens = 512 };

static void stay_quiet(enum ggml_log_level level, const char* text, void* unused) {
  (void)unused;
  if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static void add_tokens(struct llama_batch* batch, int sequence, int first, int count) {
  for (int position = first; position < first + count; ++position) {
    const int place = batch->n_tokens++;
    batch->token[place] = 300 + (7 * position + 131 * sequence) % 700;
    batch->pos[place] = position;
    batch->n_seq_id[place] = 1;
    batch->seq_id[place][0] = sequence;
    batch->logits[place] = (int8_t)(position == first + count - 1);
  }
}

static void obey(char* line, struct llama_batch* batch, llama_memory_t memory) {
  const bool keeps = strncmp(line, "keep", 4) == 0;
  const bool shifts = strncmp(line, "shift", 5) == 0;
  batch->n_tokens = 0;
  for (char* at = strpbrk(line, "0123456789"); at; at = strpbrk(at, "0123456789")) {
    const int sequence = (int)strtol(at, &at, 10);
    const int count = (int)strtol(at + 1, &at, 10);
    if (keeps) llama_memory_seq_rm(memory, sequence, count, -1);
    if (shifts) llama_memory_seq_rm(memory, sequence, 0, count);
    if (shifts) llama_memory_seq_add(memory, sequence, count, -1, -count);
    if (!keeps && !shifts) add_tokens(batch, sequence, llama_memory_seq_pos_max(memory, sequence) + 1, count);
  }
}

int main(int argc, char** argv) {
  int32_t (*decode)(struct llama_context*, struct llama_batch) = NULL;
  *(void**)&decode = dlsym(RTLD_DEFAULT, "llama_decode");
  if (argc != 5 || !decode) return 2;
  llama_log_set(stay_quiet, NULL);
  ggml_backend_load_all();
  struct llama_model_params placement = llama_model_default_params();
  placement.n_gpu_layers = (int32_t)strtol(argv[2], NULL, 10);
  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = kSequences * 256;
  settings.n_seq_max = kSequences;
  settings.n_threads = settings.n_threads_batch = 1;
  settings.kv_unified = argv[3][0] == '1';
  settings.flash_attn_type = argv[4][0] == '1' ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_model* model = llama_model_load_from_file(argv[1], placement);
  struct llama_context* context = model ? llama_init_from_model(model, settings) : NULL;
  if (!context) return 1;
  struct llama_batch batch = llama_batch_init(kMostTokens, 0, 1);
  char line[256];
  while (fgets(line, sizeof line, stdin)) {
    obey(line, &batch, llama_get_memory(context));
    if (batch.n_tokens > 0 && decode(context, batch) != 0) return 1;
    llama_synchronize(context);
  }
  llama_batch_free(batch);
  llama_free(context);
  llama_model_free(model);
  return 0;
}
