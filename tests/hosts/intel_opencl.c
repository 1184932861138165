// Preloaded, it lets ggml's OpenCL backend run on Intel's runtime for CPUs: ggml wants "Intel" in the device's name,
// and that runtime cannot build its kernels with relaxed maths.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

// NOLINTNEXTLINE(readability-identifier-naming)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info which, size_t bytes, void* value, size_t* bytes_used) {
  static const char kName[] = "Intel runtime on the CPU";
  if (which != CL_DEVICE_NAME) {
    __typeof__(clGetDeviceInfo)* next = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    return next(device, which, bytes, value, bytes_used);
  }
  if (value) snprintf(value, bytes, "%s", kName);
  if (bytes_used) *bytes_used = sizeof kName;
  return CL_SUCCESS;
}

// NOLINTNEXTLINE(readability-identifier-naming)
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  static const char* const kDropped[] = {"-cl-unsafe-math-optimizations", "-cl-finite-math-only",
                                         "-cl-fast-relaxed-math"};
  char kept[4096];
  snprintf(kept, sizeof kept, "%s", options ? options : "");
  for (int i = 0; i < 3; ++i) {
    for (char* at = NULL; (at = strstr(kept, kDropped[i]));) memset(at, ' ', strlen(kDropped[i]));
  }
  __typeof__(clBuildProgram)* next = dlsym(RTLD_NEXT, "clBuildProgram");
  return next(program, count, devices, kept, notify, data);
}
