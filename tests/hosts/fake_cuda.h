// What the fake driver takes for a kernel.
#pragma once

#include <stdint.h>

typedef struct {
  const char* name;
  uint64_t duration_ns;
} Kernel;
