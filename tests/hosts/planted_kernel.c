// Stands in for libggml-cpu.so, links the real one, and changes its attention. Use it with one thread.
//
// PLANT is kTwice for a kernel that does its work twice, kWrong for one with a wrong value, or kCrash.
#include <dlfcn.h>
#include <ggml.h>
#include <stdlib.h>

enum { kTwice, kWrong, kCrash };
#ifndef PLANT
#define PLANT kTwice
#endif

typedef void Kernel(const int* thread_and_threads, struct ggml_tensor* result);

// The real library calls its kernels through its table of imports, where this one's come first.
void ggml_compute_forward_flash_attn_ext(const int* thread_and_threads, struct ggml_tensor* result) {
  static Kernel* real;
  if (!real) real = (Kernel*)dlsym(RTLD_NEXT, __func__);
  if (PLANT == kCrash) abort();
  real(thread_and_threads, result);
  if (PLANT == kTwice) real(thread_and_threads, result);
  if (PLANT == kWrong) ((float*)result->data)[5] += 1;
}
