// Attention in five OpenCL kernels: the other runtime, whose kernels opscope can capture and put in ggml's place.
//
// usage: cl_attention [HEADS KV_HEADS HEAD_SIZE QUERIES KEYS]
// It checks its result against the CPU, and prints what `opscope replay --annotate` needs to know of its bundle.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// q, k, v and the result are [head][token][value]. Like a phone's, the kernels work from halves and an image.
static const char* source =
    "kernel void import_q(global const float* q, global half* q_half) {\n"
    "  vstore_half(q[get_global_id(0)], get_global_id(0), q_half);\n"
    "}\n"
    "kernel void import_k(global const float* k, global half* k_half) {\n"
    "  vstore_half(k[get_global_id(0)], get_global_id(0), k_half);\n"
    "}\n"
    "kernel void import_v(global const float4* v, write_only image2d_t v_image) {\n"
    "  const int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
    "  write_imagef(v_image, at, v[at.y * get_global_size(0) + at.x]);\n"
    "}\n"
    "kernel void score(global const half* q_half, global const half* k_half, global const float* mask,\n"
    "                  global float* scores, uint head_size, uint group, float scale) {\n"
    "  const size_t key = get_global_id(0), query = get_global_id(1), head = get_global_id(2);\n"
    "  const size_t keys = get_global_size(0), row = head * get_global_size(1) + query;\n"
    "  float sum = 0;\n"
    "  for (uint i = 0; i < head_size; i += 4)\n"
    "    sum += dot(vload_half4(0, q_half + row * head_size + i),\n"
    "               vload_half4(0, k_half + (head / group * keys + key) * head_size + i));\n"
    "  scores[row * keys + key] = sum * scale + mask[query * keys + key];\n"
    "}\n"
    "kernel void weigh(global const float* scores, read_only image2d_t v_image, global float4* result,\n"
    "                  uint keys, uint used_keys, uint group) {\n"
    "  const size_t head = get_global_id(2), row = head * get_global_size(1) + get_global_id(1);\n"
    "  float largest = -FLT_MAX, total = 0;\n"
    "  for (uint key = 0; key < used_keys; ++key) largest = fmax(largest, scores[row * keys + key]);\n"
    "  float4 sum = 0;\n"
    "  for (uint key = 0; key < used_keys; ++key) {\n"
    "    const float weight = exp(scores[row * keys + key] - largest);\n"
    "    if (weight == 0) continue;\n"
    "    sum += weight * read_imagef(v_image, (int2)(get_global_id(0), head / group * keys + key));\n"
    "    total += weight;\n"
    "  }\n"
    "  result[row * get_global_size(0) + get_global_id(0)] = total > 0 ? sum / total : 0;\n"
    "}\n";

static cl_uint heads = 4, kv_heads = 2, head_size = 64, queries = 32, keys = 256;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int error;

static void check(cl_int status, const char* what) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "cl_attention: %s failed with OpenCL error %d\n", what, status);
  exit(1);
}

static void start_opencl(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "finding a device");
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
  check(error, "creating a context");
  queue = clCreateCommandQueue(context, device, 0, &error);
  check(error, "creating a queue");
  program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
  check(clBuildProgram(program, 1, &device, "-cl-std=CL1.2", NULL, NULL), "building the kernels");
}

static float* new_values(size_t count, float spread) {
  static unsigned seed = 1;
  float* values = malloc(count * sizeof *values);
  check(values ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, "allocating");
  for (size_t i = 0; i < count; ++i)
    values[i] = spread == 0 ? 0 : spread * ((float)((seed = seed * 1103515245 + 12345) >> 16) / 32768 - 1);
  return values;
}

static cl_mem new_buffer(size_t bytes, void* contents) {
  float* zeros = new_values(bytes / 4, 0);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, contents ? contents : zeros, &error);
  check(error, "creating a buffer");
  free(zeros);
  return buffer;
}

// Every kernel takes its memories first, and then scalars of four bytes. Both lists end with null.
static void launch(const char* name, const cl_mem* memories, const void* const* scalars, cl_uint rank,
                   const size_t* sizes) {
  cl_kernel kernel = clCreateKernel(program, name, &error);
  check(error, name);
  cl_uint index = 0;
  for (; *memories; ++memories) check(clSetKernelArg(kernel, index++, sizeof(cl_mem), (const void*)memories), name);
  for (; scalars && *scalars; ++scalars) check(clSetKernelArg(kernel, index++, 4, *scalars), name);
  check(clEnqueueNDRangeKernel(queue, kernel, rank, NULL, sizes, NULL, 0, NULL, NULL), name);
  clReleaseKernel(kernel);
}

static void attend(float* q, float* k, float* v, float scale, float* result) {
  const size_t q_count = (size_t)heads * queries * head_size;
  const size_t k_count = (size_t)kv_heads * keys * head_size;
  const cl_uint group = heads / kv_heads;
  cl_mem mask = new_buffer(4 * (size_t)queries * keys, NULL);
  cl_mem q_half = new_buffer(2 * q_count, NULL);
  cl_mem k_half = new_buffer(2 * k_count, NULL);
  cl_mem scores = new_buffer(4 * (size_t)heads * queries * keys, NULL);
  cl_mem output = new_buffer(4 * q_count, NULL);
  const size_t pixels[] = {head_size / 4, (size_t)kv_heads * keys};
  const cl_image_desc shape = {
      .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = pixels[0], .image_height = pixels[1]};
  float* blank = new_values(k_count, 0);
  cl_mem v_image =
      clCreateImage(context, CL_MEM_COPY_HOST_PTR, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, blank, &error);
  free(blank);
  check(error, "creating an image");

  launch("import_q", (cl_mem[]){new_buffer(4 * q_count, q), q_half, NULL}, NULL, 1, &q_count);
  launch("import_k", (cl_mem[]){new_buffer(4 * k_count, k), k_half, NULL}, NULL, 1, &k_count);
  launch("import_v", (cl_mem[]){new_buffer(4 * k_count, v), v_image, NULL}, NULL, 2, pixels);
  launch("score", (cl_mem[]){q_half, k_half, mask, scores, NULL}, (const void*[]){&head_size, &group, &scale, NULL}, 3,
         (size_t[]){keys, queries, heads});
  launch("weigh", (cl_mem[]){scores, v_image, output, NULL}, (const void*[]){&keys, &keys, &group, NULL}, 3,
         (size_t[]){head_size / 4, queries, heads});
  check(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, 4 * q_count, result, 0, NULL, NULL), "reading the result");
}

static double relative_error(const float* q, const float* k, const float* v, float scale, const float* result) {
  double errors = 0;
  double squares = 0;
  float* weights = new_values(keys, 0);
  for (size_t row = 0; row < (size_t)heads * queries; ++row) {
    const size_t first_key = row / queries / (heads / kv_heads) * keys;
    double total = 0;
    for (size_t key = 0; key < keys; ++key) {
      double sum = 0;
      for (size_t i = 0; i < head_size; ++i) sum += q[row * head_size + i] * k[(first_key + key) * head_size + i];
      total += weights[key] = (float)exp(sum * scale);
    }
    for (size_t i = 0; i < head_size; ++i) {
      double expected = 0;
      for (size_t key = 0; key < keys; ++key) expected += weights[key] / total * v[(first_key + key) * head_size + i];
      errors += pow(result[row * head_size + i] - expected, 2);
      squares += expected * expected;
    }
  }
  free(weights);
  return sqrt(errors / squares);
}

static void print_annotation(float scale) {
  printf(
      "{\n"
      "  \"attention\": {\n"
      "    \"q\": \"q\", \"k\": \"k\", \"v\": \"v\", \"mask\": \"mask\", \"output\": \"result\",\n"
      "    \"heads\": %u, \"kv_heads\": %u, \"head_size\": %u, \"queries\": %u, \"keys\": %u,\n"
      "    \"scale\": %.9g, \"key_count\": [\"weigh.used_keys\"]\n"
      "  },\n"
      "  \"schedules\": {\n"
      "    \"h30_io_first\": [\"import_v\", \"import_k\", \"import_q\", \"score\", \"weigh\"],\n"
      "    \"h30_op_schedule\": [\"import_q\", \"import_k\", \"score\", \"import_v\", \"weigh\"],\n"
      "    \"h30_simple_order\": [\"import_k\", \"import_q\", \"import_v\", \"score\", \"weigh\"]\n"
      "  }\n"
      "}\n",
      heads, kv_heads, head_size, queries, keys, scale);
}

int main(int argc, char** argv) {
  cl_uint* const extents[] = {&heads, &kv_heads, &head_size, &queries, &keys};
  int is_sound = argc == 1 || argc == 6;
  for (int i = 1; is_sound && i < argc; ++i) {
    *extents[i - 1] = (cl_uint)strtoul(argv[i], NULL, 10);
    is_sound = *extents[i - 1] > 0 && *extents[i - 1] <= 65536;
  }
  if (!is_sound || heads % kv_heads != 0 || head_size % 4 != 0) {
    fputs(
        "usage: cl_attention [HEADS KV_HEADS HEAD_SIZE QUERIES KEYS]\n"
        "KV_HEADS must divide HEADS, and 4 must divide HEAD_SIZE.\n",
        stderr);
    return 2;
  }
  start_opencl();
  const float scale = 1 / sqrtf((float)head_size);
  float* q = new_values((size_t)heads * queries * head_size, 2);
  float* k = new_values((size_t)kv_heads * keys * head_size, 2);
  float* v = new_values((size_t)kv_heads * keys * head_size, 1);
  float* result = new_values((size_t)heads * queries * head_size, 0);
  attend(q, k, v, scale, result);
  const double difference = relative_error(q, k, v, scale, result);
  fprintf(stderr, "cl_attention: relative error %.2g against the CPU\n", difference);
  print_annotation(scale);
  return difference < 0.01 ? 0 : 1;
}
