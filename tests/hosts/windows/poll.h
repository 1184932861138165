// Lets the fake CUDA driver's host be built for Windows, where its scene `serves` is not run.
#pragma once

#include <ggml-backend.h>
#include <winsock2.h>

// A program on Windows exports only what is marked.
__declspec(dllexport) void* ggml_backend_cuda_reg(void);

// The CPU's backend, whose device the host borrows, is a DLL that must be asked for.
__attribute__((constructor)) static void load_backends(void) { ggml_backend_load_all(); }

#define poll(descriptors, count, timeout_ms) ((descriptors)->fd)
