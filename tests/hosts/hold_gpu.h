// Keeps an NVIDIA GPU busy while the host launches a token's work, so that this work then runs without waiting for
// the host. CUPTI slows each launch, and kernels that would overlap otherwise run one after another under it.
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static const char* const kSpinKernel =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry hold_gpu(.param .u64 duration) {\n"
    "  .reg .u64 end, now;\n  .reg .pred is_early;\n"
    "  ld.param.u64 end, [duration];\n  mov.u64 now, %globaltimer;\n  add.u64 end, end, now;\n"
    "again:\n  mov.u64 now, %globaltimer;\n  setp.lt.u64 is_early, now, end;\n  @is_early bra again;\n  ret;\n}\n";

// Every argument of these functions is an integer or a pointer, and each returns 0 for success.
static inline bool call_driver(const char* name, const unsigned long arguments[static 11]) {
  typedef unsigned long Word;
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  int (*function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) = NULL;
  *(void**)&function = driver ? dlsym(driver, name) : NULL;
  const Word* a = arguments;
  return function && function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]) == 0;
}

// Fills the current device with threads for HOLD_GPU_US microseconds. Without that variable, it does nothing.
static inline bool hold_gpu(void) {
  typedef unsigned long Word;
  enum { kProcessors = 16, kThreadsPerProcessor = 39, kNonBlocking = 1, kBlockThreads = 512, kStartUpUs = 200 };
  static Word module, kernel, stream, device, processors, threads;
  static const char* setting = "";
  if (!setting || !(setting = getenv("HOLD_GPU_US"))) return true;
  if (!stream && !(call_driver("cuCtxGetDevice", (Word[11]){(Word)&device}) &&
                   call_driver("cuDeviceGetAttribute", (Word[11]){(Word)&processors, kProcessors, device}) &&
                   call_driver("cuDeviceGetAttribute", (Word[11]){(Word)&threads, kThreadsPerProcessor, device}) &&
                   call_driver("cuModuleLoadData", (Word[11]){(Word)&module, (Word)kSpinKernel}) &&
                   call_driver("cuModuleGetFunction", (Word[11]){(Word)&kernel, module, (Word) "hold_gpu"}) &&
                   call_driver("cuStreamCreate", (Word[11]){(Word)&stream, kNonBlocking})))
    return false;
  Word duration_ns = 1000 * strtoul(setting, NULL, 10);
  void* parameter = &duration_ns;
  const Word blocks = processors * (threads / kBlockThreads);
  const Word launch[11] = {kernel, blocks, 1, 1, kBlockThreads, 1, 1, 0, stream, (Word)&parameter};
  return call_driver("cuLaunchKernel", launch) && usleep(kStartUpUs) == 0;
}
