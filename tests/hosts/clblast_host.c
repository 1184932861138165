// Has CLBlast multiply two matrices and take the norm of the product, and writes the product to the file `result`.
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdio.h>

enum { kSize = 24, kCount = kSize * kSize };

int main(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 2;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  float values[kCount];
  cl_mem buffers[4];
  for (int buffer = 0; buffer < 4; ++buffer) {
    for (int i = 0; i < kCount; ++i) values[i] = (float)(i * (buffer + 3) % 17) / 7 - 1;
    buffers[buffer] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  }
  if (CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, kSize, kSize, kSize, 0.5F, buffers[0],
                   0, kSize, buffers[1], 0, kSize, 0.25F, buffers[2], 0, kSize, &queue, NULL) ||
      CLBlastSnrm2(kCount, buffers[3], 0, buffers[2], 0, 1, &queue, NULL) ||
      clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, sizeof values, values, 0, NULL, NULL))
    return 1;
  FILE* file = fopen("result", "wb");
  return !file || fwrite(values, sizeof values, 1, file) != 1 || fclose(file) != 0;
}
