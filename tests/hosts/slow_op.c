// Preloaded by a user, this makes the op whose tensor is named SLOW_TENSOR take SLOW_PERCENT longer, and SLOW_US more.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <ggml.h>
#include <stdlib.h>
#include <string.h>

static __thread int64_t started_us;
static __thread int barriers_left;

static int64_t setting(const char* name) { return getenv(name) ? strtol(getenv(name), NULL, 10) : 0; }

bool ggml_cpu_extra_compute_forward(void* parameters, struct ggml_tensor* node) {
  static bool (*next)(void*, struct ggml_tensor*);
  static const char* wanted;
  if (!next) next = dlsym(RTLD_NEXT, "ggml_cpu_extra_compute_forward");
  if (!wanted) wanted = getenv("SLOW_TENSOR");
  // A matrix product passes one barrier after it has prepared its input, and one at its end.
  barriers_left = wanted && strncmp(node->name, wanted, strlen(wanted)) == 0 ? 2 : 0;
  if (barriers_left) started_us = ggml_time_us();
  return next(parameters, node);
}

void ggml_barrier(void* pool) {
  static void (*next)(void*);
  if (!next) next = dlsym(RTLD_NEXT, "ggml_barrier");
  if (barriers_left && --barriers_left == 0) {
    const int64_t until_us =
        ggml_time_us() + (ggml_time_us() - started_us) * setting("SLOW_PERCENT") / 100 + setting("SLOW_US");
    while (ggml_time_us() < until_us) {
    }
  }
  next(pool);
}
