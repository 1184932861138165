// A layer for OpenCL's loader, which appends each launch and each clFinish to the file `calls`.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdio.h>
#include <string.h>

static struct _cl_icd_dispatch driver;
static struct _cl_icd_dispatch spy;

static void log_call(const char* name, size_t local_size) {
  FILE* file = fopen("calls", "a");
  if (!file) return;
  fprintf(file, local_size ? "%s/%zu\n" : "%s\n", name, local_size);
  fclose(file);
}

static cl_int finish(cl_command_queue queue) {
  log_call("finish", 0);
  return driver.clFinish(queue);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset, const size_t* global,
                     const size_t* local, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  char name[64] = "";
  driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
  log_call(name, local ? local[0] : 0);
  return driver.clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, wait_count, waits, event);
}

// NOLINTBEGIN(readability-identifier-naming)
cl_int clGetLayerInfo(cl_layer_info which, size_t bytes, void* value, size_t* bytes_used) {
  if (which != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
  if (value && bytes >= sizeof(cl_layer_api_version)) *(cl_layer_api_version*)value = CL_LAYER_API_VERSION_100;
  if (bytes_used) *bytes_used = sizeof(cl_layer_api_version);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const struct _cl_icd_dispatch* target, cl_uint* own_entries,
                   const struct _cl_icd_dispatch** own) {
  *own_entries = entries < sizeof spy / sizeof(void*) ? entries : sizeof spy / sizeof(void*);
  memcpy(&driver, target, *own_entries * sizeof(void*));
  spy = driver;
  spy.clFinish = finish;
  spy.clEnqueueNDRangeKernel = launch;
  *own = &spy;
  return CL_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
