// An OpenCL program that knows nothing of ggml.
//
// usage: opencl_host old|list ROUNDS
// Makes its queue with the old call or with a list of properties. Each round runs `twice` and then `add_one` twice.
// It prints the result, its queue's properties, how many references its own event has, and its peak memory.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { kCount = 96, kRoundsPerWait = 500 };

static const char* source =
    "kernel void twice(global uint* x) { x[get_global_id(0) + 24 * get_global_id(1)] *= 2; }"
    "kernel void add_one(global uint* x) { x[get_global_id(0)] += 1; }";

// The driver lets go of a finished command a moment after it has woken its waiter.
static cl_uint settled_references(cl_event event) {
  cl_uint references = 0;
  for (int attempt = 0; attempt < 2000 && references != 1; ++attempt) {
    clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL);
    usleep(1000);
  }
  return references;
}

int main(int argc, char** argv) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (argc != 3 || clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) return 2;
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = strcmp(argv[1], "old") == 0
                               ? clCreateCommandQueue(context, device, 0, NULL)
                               : clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) return 1;
  cl_kernel twice = clCreateKernel(program, "twice", NULL);
  cl_kernel add_one = clCreateKernel(program, "add_one", NULL);
  cl_uint values[kCount] = {1};
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
  clSetKernelArg(twice, 0, sizeof(cl_mem), (const void*)&buffer);
  clSetKernelArg(add_one, 0, sizeof(cl_mem), (const void*)&buffer);

  cl_event own = NULL;
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof values, values, 0, NULL, &own);
  for (long round = strtol(argv[2], NULL, 10); round > 0; --round) {
    clEnqueueNDRangeKernel(queue, twice, 2, NULL, (size_t[]){24, 4}, (size_t[]){8, 2}, 0, NULL, NULL);
    for (int i = 0; i < 2; ++i)
      clEnqueueNDRangeKernel(queue, add_one, 1, NULL, (size_t[]){kCount}, NULL, 0, NULL, NULL);
    if (round % kRoundsPerWait == 0) clFinish(queue);
  }
  // This one fails, and must not count.
  if (clEnqueueNDRangeKernel(queue, twice, 0, NULL, NULL, NULL, 0, NULL, NULL) == CL_SUCCESS) return 1;
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 2 * sizeof(cl_uint), values, 0, NULL, NULL);

  cl_command_queue_properties properties = 0;
  clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  printf("%u %lu %u\n", values[0], (unsigned long)properties, settled_references(own));
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  fprintf(stderr, "%ld KiB\n", usage.ru_maxrss);
  return 0;
}
