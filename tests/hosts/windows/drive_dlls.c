// Runs llama.cpp's DLLs as a binding would, by looking their functions up. It needs no header of theirs, since Windows
// passes every large structure by its address.
//
// usage: drive_dlls FOLDER MODEL THREADS
// It takes the commands `p N`, `d N`, `c 0` and `h N` of drive_llama.c, and answers in the same way.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "../switch_hooks.h"

enum { kMaxBatch = 512 };

typedef struct {
  uint64_t words[64];
} Structure;

static void* call(const char* library, const char* name, const void* first, const void* second, const void* third) {
  void* (*function)(const void*, const void*, const void*) = NULL;
  *(FARPROC*)&function = GetProcAddress(LoadLibraryA(library), name);
  if (!function) exit(printf("%s has no %s\n", library, name));
  return function(first, second, third);
}

static void* llama(const char* name, const void* first, const void* second, const void* third) {
  return call("llama.dll", name, first, second, third);
}

static void* number(intptr_t value) { return (void*)value; }  // NOLINT(performance-no-int-to-ptr)

static long long now_ns(void) {
  LARGE_INTEGER count;
  LARGE_INTEGER frequency;
  QueryPerformanceCounter(&count);
  QueryPerformanceFrequency(&frequency);
  return (long long)((double)count.QuadPart * 1e9 / (double)frequency.QuadPart);
}

static void log_errors(int level, const char* text, void* unused) {
  enum { kError = 4 };
  (void)unused;
  if (level == kError) fputs(text, stderr);
}

int main(int argc, char** argv) {
  if (argc != 4 || !SetDllDirectoryA(argv[1])) return 2;
  llama("llama_log_set", (void*)log_errors, NULL, NULL);
  call("ggml.dll", "ggml_backend_load_all_from_path", argv[1], NULL, NULL);
  Structure options = {0};
  void* model =
      llama("llama_model_load_from_file", argv[2], llama("llama_model_default_params", &options, NULL, NULL), NULL);
  if (!model) return 1;
  llama("llama_context_default_params", &options, NULL, NULL);
  void* context = llama("llama_init_from_model", model, &options, NULL);
  if (!context) return 1;
  void* threads = number(strtol(argv[3], NULL, 10));
  llama("llama_set_n_threads", context, threads, threads);
  const int vocabulary =
      (int)(intptr_t)llama("llama_vocab_n_tokens", llama("llama_model_get_vocab", model, NULL, NULL), NULL, NULL);
  static int32_t tokens[kMaxBatch];
  unsigned long long hash = 0;
  unsigned seed = 1;
  for (char line[64]; fgets(line, sizeof line, stdin);) {
    const int count = (int)strtol(line + 1, NULL, 10);
    const int size = line[0] == 'p' ? count : 1;
    if (line[0] == 'c') llama("llama_memory_clear", llama("llama_get_memory", context, NULL, NULL), NULL, NULL);
    if (line[0] == 'h' && !switch_hooks(count != 0)) return 1;
    const long long start_ns = now_ns();
    for (int done = 0; line[0] != 'h' && done < count && size <= kMaxBatch; done += size) {
      for (int i = 0; i < size; ++i) tokens[i] = (int32_t)((seed = seed * 1103515245 + 12345) >> 8) % vocabulary;
      Structure batch = {0};
      llama("llama_batch_get_one", &batch, tokens, number(size));
      if ((int)(intptr_t)llama("llama_decode", context, &batch, NULL) != 0) return 1;
      const uint32_t* logits = llama("llama_get_logits_ith", context, number(-1), NULL);
      for (int i = 0; i < vocabulary; ++i) hash = (hash ^ logits[i]) * 0x100000001B3ULL;
    }
    printf("%lld %llx\n", now_ns() - start_ns, hash);
    fflush(stdout);
  }
  llama("llama_free", context, NULL, NULL);
  return 0;
}
