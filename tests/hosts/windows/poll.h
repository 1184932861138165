// Lets the fake CUDA driver's host be built for Windows, where its scene `serves` is not run.
#pragma once

#include <winsock2.h>

// A program on Windows exports only what is marked.
__declspec(dllexport) void* ggml_backend_cuda_reg(void);

#define poll(descriptors, count, timeout_ms) ((descriptors)->fd)
