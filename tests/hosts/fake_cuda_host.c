// Drives the fake driver as ggml's CUDA backend drives the real one, with real ggml graphs.
//
// usage: fake_cuda_host SCENE RUNS
// Scenes: eager, graphs, series, streams, one-op, deep, warms-up, uploads, pauses, thinks, pairs, serves, throws,
// throws-deeper and throws-elsewhere. One that serves also ends with its standard input, and says how many runs it
// made. The graph is a slow GET_ROWS and then layers of RMS_NORM and MUL (fused), MUL_MAT (two kernels) and ADD: three,
// or 33 where it is deep.
#include <dlfcn.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fake_cuda.h"

enum {
  kRunsPerCapture = 40,
  kBackendWords = 19,
  kNameWord = 1,
  kFreeWord = 2,
  kUploadWord = 3,
  kSynchronizeWord = 8,
  kComputeWord = 13,
  kDeviceWord = 17
};

static const Kernel kRows = {"get_rows", 2000000};
static const Kernel kNorm = {"_Z8rms_normILi256EEvPKfPf", 20000};
static const Kernel kQuantize = {"quantize", 30000};
static const Kernel kProduct = {"mul_mat", 100000};
static const Kernel kAdd = {"add", 10000};

static const Kernel kOtherAdd = {"add", 10001};
static const Kernel kUpload = {"upload", 8000000};

static const char* scene;
static jmp_buf catcher;  // stands for a C++ exception, which runs no destructor of the recorder's either
static void* driver;
static int (*get_address)(const char*, void**, int, uint64_t, void*);
static uint64_t work_hash;
static int captures;

static bool is_scene(const char* name) { return strcmp(scene, name) == 0; }

// How opscope recognises the backend's library.
void* ggml_backend_cuda_reg(void) { return NULL; }

// Like the CUDA runtime, it asks the driver for each function once, and keeps the answer in a variable.
static void* find(const char* name) {
  static struct {
    const char* name;
    void* function;
  } known[16];
  int at = 0;
  while (known[at].name && strcmp(known[at].name, name) != 0) ++at;
  if (!known[at].name) get_address(known[at].name = name, &known[at].function, 0, 0, NULL);
  return known[at].function;
}

static int call(const char* name, void* first, void* second) {
  int (*function)(void*, void*, void*, void*) = NULL;
  *(void**)&function = find(name);
  return function(first, second, NULL, NULL);
}

static void launch(const Kernel* kernel) {
  int (*function)(const Kernel*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                  void**) = NULL;
  *(void**)&function = find("cuLaunchKernel");
  void* stream = kernel == &kProduct && is_scene("streams") ? (void*)&driver : (void*)&scene;
  if (stream != &scene) call("fakeFollow", stream, &scene);
  function(kernel, 7, 2, 1, 128, 1, 1, 64, stream, NULL, NULL);
  if (stream != &scene) call("fakeFollow", &scene, stream);
}

static void evaluate(struct ggml_cgraph* graph, int first, int end) {
  for (int i = first; i < end; ++i) {
    const struct ggml_tensor* node = ggml_graph_node(graph, i);
    if (ggml_is_empty(node) || node->op == GGML_OP_RESHAPE) continue;
    if (node->op == GGML_OP_RMS_NORM && !ggml_is_empty(ggml_graph_node(graph, ++i))) launch(&kNorm);
    if (node->op == GGML_OP_GET_ROWS) launch(&kRows);
    if (is_scene("throws")) longjmp(catcher, 1);
    // Where each capture differs from the last, a clone that is out of date shows in the hash of the work.
    if (node->op == GGML_OP_ADD) launch(is_scene("serves") && captures % 2 ? &kOtherAdd : &kAdd);
    if (node->op != GGML_OP_MUL_MAT) continue;
    launch(&kQuantize);
    if (!ggml_is_empty(node->src[1])) launch(&kProduct);
  }
}

// As newer builds do: a graph for every few nodes, destroyed before its launch. The host dawdles between captures.
static int compute_as_series(struct ggml_cgraph* graph, bool capture) {
  static const int kCuts[] = {0, 4, 11, 16};
  static void* executables[3];
  for (int i = 0; i < 3; ++i) {
    if (capture) {
      void* captured = NULL;
      usleep(5000);
      call("cuStreamBeginCapture", &scene, NULL);
      evaluate(graph, kCuts[i], kCuts[i + 1]);
      call("cuStreamEndCapture", &scene, &captured);
      if (executables[i]) call("cuGraphExecUpdate", executables[i], captured);
      if (!executables[i]) call("cuGraphInstantiateWithFlags", &executables[i], captured);
      call("cuGraphDestroy", captured, NULL);
    }
    if (call("cuGraphLaunch", executables[i], &scene) != 0) return 1;
  }
  return 0;
}

static int compute(void* backend, struct ggml_cgraph* graph) {
  static void* captured;
  static void* executable;
  static int runs;
  static int eager_runs;
  if (is_scene("eager") || is_scene("one-op") || is_scene("pairs") || is_scene("throws"))
    return (void)backend, evaluate(graph, 0, ggml_graph_n_nodes(graph)), 0;
  if (is_scene("warms-up") && eager_runs++ < 2) return evaluate(graph, 0, ggml_graph_n_nodes(graph)), 0;
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) runs += ggml_is_empty(ggml_graph_node(graph, i));
  if (is_scene("series")) return compute_as_series(graph, runs++ % kRunsPerCapture == 0);
  // A later clone is charged by the clock, which would make that scene depend on the machine's load.
  if (is_scene("warms-up") ? !executable : runs++ % kRunsPerCapture == 0) {
    ++captures;
    call("cuStreamBeginCapture", &scene, NULL);
    evaluate(graph, 0, ggml_graph_n_nodes(graph));
    if (captured) call("cuGraphDestroy", captured, NULL);
    call("cuStreamEndCapture", &scene, &captured);
    if (!executable) call("cuGraphInstantiateWithFlags", &executable, captured);
    call("cuGraphExecUpdate", executable, captured);
  }
  return call("cuGraphLaunch", executable, &scene);
}

static const char* name_of(void) { return "CUDA0"; }
static void do_nothing(void) {}
static void upload(void) { launch(&kUpload); }
static void synchronize(void) { work_hash = ((uint64_t(*)(void))dlsym(driver, "fakeSynchronize"))(); }

static struct ggml_context* new_context(void) { return ggml_init((struct ggml_init_params){1 << 20, NULL, true}); }

static struct ggml_cgraph* build_graph(struct ggml_context* context, int layers) {
  struct ggml_tensor* x = ggml_get_rows(context, ggml_new_tensor_2d(context, GGML_TYPE_F32, 8, 8),
                                        ggml_new_tensor_1d(context, GGML_TYPE_I32, 1));
  for (int layer = 0; layer < layers; ++layer) {
    struct ggml_tensor* weight =
        ggml_format_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, 8, 8), "blk.%d.up.weight", layer);
    struct ggml_tensor* norm =
        ggml_mul(context, ggml_rms_norm(context, x, 1e-5F), ggml_new_tensor_1d(context, GGML_TYPE_F32, 8));
    x = ggml_add(context, ggml_mul_mat(context, weight, ggml_reshape_2d(context, norm, 8, 1)), x);
  }
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, x);
  return graph;
}

// In a buffer that says it is not the host's.
static struct ggml_tensor* weights_on_device(void) {
  enum { kIsHostWord = 5 };
  struct ggml_context* context = new_context();
  struct ggml_tensor* weights = ggml_new_tensor_1d(context, GGML_TYPE_F32, 1 << 20);
  ggml_backend_alloc_ctx_tensors_from_buft(context, ggml_backend_cpu_buffer_type());
  void** type = (void**)ggml_backend_cpu_buffer_type();
  type[0] = name_of;
  type[kIsHostWord] = NULL;
  return weights;
}

static void throw_within_split(ggml_backend_t backend) {
  struct ggml_context* context = new_context();
  scene = "throws";
  if (!setjmp(catcher)) ggml_backend_graph_compute_async(backend, build_graph(context, 3));
  ggml_free(context);
  scene = "eager";
}

__attribute__((noinline)) static void compute_in_deep_frame(ggml_backend_t backend, struct ggml_cgraph* graph) {
  volatile char frame[4096];
  frame[0] = (char)ggml_backend_graph_compute(backend, graph);
  frame[1] = frame[0];
}

static void* free_backend(void* backend) { return ggml_backend_free(backend), NULL; }

// Returns the backend to go on with.
static ggml_backend_t throw_and_have_another_thread_free(void** backend) {
  static void* spare[kBackendWords];
  memcpy((void*)spare, (const void*)backend, sizeof spare);
  throw_within_split((ggml_backend_t)backend);
  pthread_t other;
  pthread_create(&other, NULL, free_backend, (void*)backend);
  pthread_join(other, NULL);
  return (ggml_backend_t)spare;
}

static int serve(ggml_backend_t backend, struct ggml_cgraph* graph, long most_runs) {
  long runs = 0;
  for (struct pollfd input = {0, POLLIN, 0}; runs < most_runs && poll(&input, 1, 1) <= 0; ++runs) {
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) return 1;
    if (runs == 0 && (puts("serving") < 0 || fflush(stdout) != 0)) return 1;
  }
  return printf("%ld %llx\n", runs, (unsigned long long)work_hash) < 0;
}

// The device has nothing to do meanwhile.
__attribute__((noinline)) void think_between_graphs(void) {
  for (volatile long turn = 0; turn < 10000000;) turn = turn + 1;
}

int main(int argc, char** argv) {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (argc != 3 || !driver) return 2;
  scene = argv[1];
  get_address = dlsym(driver, "cuGetProcAddress_v2");
#ifdef LINKS_RUNTIME
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != 0) return puts("no device") < 0;
#endif
  if (call("cuInit", NULL, NULL) != 0) return puts("no device") < 0;

  // A backend as build 9222 lays it out.
  void* backend[kBackendWords] = {[kNameWord] = name_of,
                                  [kFreeWord] = do_nothing,
                                  [kUploadWord] = upload,
                                  [kSynchronizeWord] = synchronize,
                                  [kComputeWord] = compute};
  backend[kDeviceWord] = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  const bool is_deep = is_scene("deep") || is_scene("warms-up");
  struct ggml_cgraph* graph = build_graph(new_context(), is_scene("one-op") ? 0 : is_deep ? 33 : 3);
  if (is_scene("throws")) {
    throw_within_split((ggml_backend_t)backend);
    ggml_backend_free((ggml_backend_t)backend);
    launch(&kAdd);
    return printf("caught %d\n", ggml_is_empty(ggml_graph_node(graph, 1))) < 0;
  }
  if (is_scene("serves")) return serve((ggml_backend_t)backend, graph, strtol(argv[2], NULL, 10));
  const bool goes_deeper = is_scene("throws-deeper");
  if (goes_deeper) throw_within_split((ggml_backend_t)backend);
  ggml_backend_t device =
      is_scene("throws-elsewhere") ? throw_and_have_another_thread_free(backend) : (ggml_backend_t)backend;
  struct ggml_tensor* weights = is_scene("uploads") ? weights_on_device() : NULL;
  struct ggml_cgraph* longer = is_scene("pairs") ? build_graph(new_context(), 33) : NULL;
  for (long run = strtol(argv[2], NULL, 10); run > 0; --run) {
    if (goes_deeper) {
      compute_in_deep_frame(device, graph);
      continue;
    }
    if (weights) ggml_backend_tensor_set_async(device, weights, weights->data, 0, ggml_nbytes(weights));
    if (longer) ggml_backend_graph_compute_async(device, longer);
    if (ggml_backend_graph_compute_async(device, graph) != GGML_STATUS_SUCCESS) return 1;
    if (is_scene("pauses") && run % 7 == 0) usleep(30000);
    ggml_backend_synchronize(device);
    if (is_scene("thinks")) think_between_graphs();
  }
  ggml_backend_free(device);
  printf("%llx, %d graphs left\n", (unsigned long long)work_hash, *(int*)dlsym(driver, "fakeLiveGraphs"));
  return 0;
}
