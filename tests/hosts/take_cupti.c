// Preloaded, this plays another profiler that has claimed CUPTI.
#include <dlfcn.h>
#include <stddef.h>

static void ignore(void) {}

__attribute__((constructor)) static void subscribe(void) {
  void* cupti = dlopen("libcupti.so", RTLD_NOW);
  int (*claim)(void**, void (*)(void), void*) = cupti ? dlsym(cupti, "cuptiSubscribe") : NULL;
  void* subscriber = NULL;
  if (claim) claim(&subscriber, ignore, NULL);
}
