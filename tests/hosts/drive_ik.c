// Decodes with ik_llama.cpp, whose functions have llama.cpp's names but other arguments.
//
// usage: drive_ik MODEL
// It reads a prompt, saves the sequence, decodes, restores the sequence and decodes the same again. It prints digests
// of the state and the logits, and at the end any import that is hooked (import_slots.c).
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// ik_llama.cpp's header is not valid C.
struct Parameters {
  uint64_t words[128];  // more than either kind has
};
struct Batch {
  int32_t tokens;
  void* arrays[6];
  int32_t first_position, position_step, sequence;
};
void llama_backend_init(void);
struct Parameters llama_model_default_params(void);
struct Parameters llama_context_default_params(void);
void* llama_model_load_from_file(const char* path, struct Parameters parameters);
void* llama_init_from_model(void* model, struct Parameters parameters);
void llama_set_n_threads(void* context, uint32_t threads, uint32_t batch_threads);
int32_t llama_n_vocab(const void* model);
struct Batch llama_batch_get_one(int32_t* tokens, int32_t count, int32_t position, int32_t sequence);
int32_t llama_decode(void* context, struct Batch batch);
float* llama_get_logits_ith(void* context, int32_t index);
size_t llama_state_seq_get_data(void* context, uint8_t* state, size_t size, int32_t sequence, uint32_t flags);
size_t llama_state_seq_set_data(void* context, const uint8_t* state, size_t size, int32_t sequence, uint32_t flags);
void llama_kv_cache_clear(void* context);
void llama_free(void* context);
void print_hooked_imports(void);

enum { kPrompt = 8, kTokens = 12, kPartialOnly = 1 };

static void print_digest(const char* name, const void* data, size_t size) {
  unsigned long long digest = 0;
  for (size_t i = 0; i < size; ++i) digest = (digest ^ ((const uint8_t*)data)[i]) * 0x100000001B3ULL;
  printf("%s %zu %llx\n", name, size, digest);
}

static void decode(void* model, void* context, int from, int to, int batch) {
  static int32_t tokens[kTokens] = {1, 300, 301, 302, 400, 500, 600, 700, 310, 320, 330, 340};
  for (int at = from; at < to; at += batch) {
    if (llama_decode(context, llama_batch_get_one(tokens + at, batch, at, 0)) != 0) exit(1);
  }
  print_digest("logits", llama_get_logits_ith(context, -1), sizeof(float) * (size_t)llama_n_vocab(model));
}

int main(int argc, char** argv) {
  llama_backend_init();
  void* model = argc > 1 ? llama_model_load_from_file(argv[1], llama_model_default_params()) : NULL;
  void* context = model ? llama_init_from_model(model, llama_context_default_params()) : NULL;
  if (!context) return 1;
  llama_set_n_threads(context, 1, 1);
  decode(model, context, 0, kPrompt, kPrompt);

  static uint8_t state[1 << 20];
  // The flags decide how much is saved, so a call that lost them would show.
  print_digest("partial", state, llama_state_seq_get_data(context, state, sizeof state, 0, kPartialOnly));
  const size_t size = llama_state_seq_get_data(context, state, sizeof state, 0, 0);
  print_digest("state", state, size);
  decode(model, context, kPrompt, kTokens, 1);

  llama_kv_cache_clear(context);
  if (llama_state_seq_set_data(context, state, size, 0, 0) != size) return 1;
  decode(model, context, kPrompt, kTokens, 1);
  llama_free(context);
  print_hooked_imports();
  return 0;
}
