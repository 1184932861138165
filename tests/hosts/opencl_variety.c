// Uses many kinds of OpenCL argument through a library that it opens itself, and prints four numbers of its result.
//
// usage: opencl_variety source|binary|gated
// With `binary` its kernels come from a binary, and with `gated` they wait for an event that it sets after queueing
// them.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void* library;
#define CL(function) ((__typeof__(function)*)dlsym(library, #function))

enum { kCount = 256 };

static const char* source =
    "typedef struct { float factor; int offset; } Line;\n"
    "kernel void apply(global float* x, Line line, local float* scratch, global float* absent) {\n"
    "  scratch[get_local_id(0)] = x[get_global_id(0)];\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  x[get_global_id(0)] = scratch[3 - get_local_id(0)] * line.factor + line.offset + (absent ? 1000 : 0);\n"
    "}\n"
    "kernel void gather(read_only image1d_buffer_t view, read_only image2d_t table, sampler_t edge, global float4* "
    "sum) {\n"
    "  const int i = get_global_id(0);\n"
    "  sum[i] += read_imagef(view, i) + read_imagef(table, edge, (int2)(i, 0));\n"
    "}\n";

static cl_program build(cl_context context, cl_device_id device, int as_binary) {
  cl_program program = CL(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
  CL(clBuildProgram)(program, 1, &device, NULL, NULL, NULL);
  if (!as_binary) return program;
  static unsigned char binary[1 << 22];
  const unsigned char* place = binary;
  size_t size = 0;
  CL(clGetProgramInfo)(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
  if (size > sizeof binary) return NULL;
  CL(clGetProgramInfo)(program, CL_PROGRAM_BINARIES, sizeof place, (void*)&place, NULL);
  program = CL(clCreateProgramWithBinary)(context, 1, &device, &size, &place, NULL, NULL);
  CL(clBuildProgram)(program, 1, &device, NULL, NULL, NULL);
  return program;
}

static void set_handle(cl_kernel kernel, cl_uint index, const void* handle) {
  CL(clSetKernelArg)(kernel, index, sizeof handle, (const void*)&handle);
}

int main(int argc, char** argv) {
  library = dlopen("libOpenCL.so.1", RTLD_NOW);
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (argc < 2 || !library || CL(clGetPlatformIDs)(1, &platform, NULL) ||
      CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
    return 2;
  cl_context context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
  cl_program program = build(context, device, strcmp(argv[1], "binary") == 0);
  float values[kCount];
  for (int i = 0; i < kCount; ++i) values[i] = (float)i;
  cl_mem whole = CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, sizeof values, values, NULL);
  cl_mem part = CL(clCreateSubBuffer)(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){512, 512}, NULL);
  cl_mem copy = CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  cl_mem sum = CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, 64, values, NULL);
  const cl_image_format format = {CL_RGBA, CL_FLOAT};
  const cl_image_desc row = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 64, .buffer = copy};
  const cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 2, .image_height = 2};

  cl_kernel apply = CL(clCreateKernel)(program, "apply", NULL);
  const struct {
    float factor;
    int offset;
  } line = {2, 1};
  set_handle(apply, 0, part);
  CL(clSetKernelArg)(apply, 1, sizeof line, &line);
  CL(clSetKernelArg)(apply, 2, 16, NULL);
  set_handle(apply, 3, NULL);
  cl_kernel gather = CL(clCreateKernel)(program, "gather", NULL);
  set_handle(gather, 0, CL(clCreateImage)(context, CL_MEM_READ_ONLY, &format, &row, NULL, NULL));
  set_handle(gather, 1, CL(clCreateImage)(context, CL_MEM_COPY_HOST_PTR, &format, &square, values, NULL));
  set_handle(gather, 2, CL(clCreateSampler)(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, NULL));
  set_handle(gather, 3, sum);

  cl_event gate = strcmp(argv[1], "gated") == 0 ? CL(clCreateUserEvent)(context, NULL) : NULL;
  const size_t four = 4;
  CL(clEnqueueNDRangeKernel)(queue, apply, 1, &four, &(size_t){12}, &four, gate ? 1 : 0, gate ? &gate : NULL, NULL);
  if (gate) CL(clSetUserEventStatus)(gate, CL_COMPLETE);
  CL(clEnqueueCopyBuffer)(queue, whole, copy, 512, 0, 64, 0, NULL, NULL);
  CL(clEnqueueNDRangeKernel)(queue, gather, 1, NULL, &four, NULL, 0, NULL, NULL);
  float* mapped = CL(clEnqueueMapBuffer)(queue, sum, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, 64, 0, NULL, NULL, NULL);
  mapped[0] = -1;
  CL(clEnqueueUnmapMemObject)(queue, sum, mapped, 0, NULL, NULL);
  CL(clEnqueueNDRangeKernel)(queue, gather, 1, NULL, &four, NULL, 0, NULL, NULL);
  if (CL(clEnqueueReadBuffer)(queue, sum, CL_TRUE, 0, 64, values, 0, NULL, NULL)) return 1;
  printf("%g %g %g %g\n", values[0], values[4], values[8], values[15]);
  return 0;
}
