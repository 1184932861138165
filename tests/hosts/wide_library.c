// Stands in front of a real llama.cpp. Each function of wide_calls.h prints its name if all its further arguments
// arrived, and calls the real one. llama.cpp's own calls come here too, but have none and print nothing.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#include "wide_calls.h"

static void print_if_whole(const char* name, const long integers[12], const double reals[10]) {
  const long expected_integers[] = {MORE_INTEGERS};
  const double expected_reals[] = {MORE_REALS};
  bool whole = true;
  for (int i = 0; i < 12; ++i) whole = whole && integers[i] == expected_integers[i];
  for (int i = 0; i < 10; ++i) whole = whole && reals[i] == expected_reals[i];
  if (whole) printf("whole %s\n", name);
}

#define CHECK(name)                                                                      \
  print_if_whole(name, (const long[]){i0, i1, i2, i3, i4, i5, i6, i7, i8, i9, i10, i11}, \
                 (const double[]){f0, f1, f2, f3, f4, f5, f6, f7, f8, f9})
#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

#define DEFINE_FUNCTION(result, name, arguments, ...) \
  result wide_##name(__VA_ARGS__, MORE_PARAMETERS) {  \
    CHECK(#name);                                     \
    return REAL(name) arguments;                      \
  }
#define DEFINE_PROCEDURE(result, name, arguments, ...) \
  result wide_##name(__VA_ARGS__, MORE_PARAMETERS) {   \
    CHECK(#name);                                      \
    REAL(name) arguments;                              \
  }
WIDE_FUNCTIONS(DEFINE_FUNCTION)
WIDE_PROCEDURES(DEFINE_PROCEDURE)

void* new_sd_ctx(const char* path, MORE_PARAMETERS) {
  CHECK("new_sd_ctx");
  return (void*)path;
}
