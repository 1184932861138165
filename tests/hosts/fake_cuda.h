// What the fake driver takes for a kernel.
#pragma once

#include <stdint.h>

typedef struct {
  const char* name;
  uint64_t duration_ns;
} Kernel;

// The one function of the CUDA runtime that it also has.
int cudaGetDeviceCount(int* count);  // NOLINT(readability-identifier-naming)
