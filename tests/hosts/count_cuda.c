// Preloaded in place of opscope, this counts a program's splits and the bytes that it hands to the CUDA runtime.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

enum { kHostToDevice = 1, kDeviceToHost = 2, kKinds = 5 };

static unsigned long long bytes_of_kind[kKinds];
static unsigned long long splits;

// NOLINTNEXTLINE(readability-identifier-naming)
int cudaMemcpyAsync(void* to, const void* from, size_t bytes, int kind, void* stream) {
  int (*next)(void*, const void*, size_t, int, void*) = dlsym(RTLD_NEXT, "cudaMemcpyAsync");
  bytes_of_kind[kind % kKinds] += bytes;
  return next(to, from, bytes, kind, stream);
}

int ggml_backend_graph_compute_async(void* backend, void* graph) {
  int (*next)(void*, void*) = dlsym(RTLD_NEXT, "ggml_backend_graph_compute_async");
  ++splits;
  return next(backend, graph);
}

__attribute__((destructor)) static void print_counts(void) {
  printf("counted %llu %llu %llu\n", splits, bytes_of_kind[kHostToDevice], bytes_of_kind[kDeviceToHost]);
}
