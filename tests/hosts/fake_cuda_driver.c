// A stand-in for libcuda.so.1, with one synthetic device whose kernels take as long as they say.
//
// Work is carried out at once, on a clock for each stream that runs ahead of the host's; synchronising waits for the
// host to catch up. Streams run side by side at full speed, so they can also stand for several devices. FAKE_CUDA_FAIL
// names a function that is to fail, or another fault. As on a real GPU, each loose end of a graph but the first delays
// its completion, and a linked graph that was never uploaded stalls after its start stamps. With the fault "full chip",
// the kernel `add` starts early and takes nearly all registers, so a stamp that starts after it is late by half its
// time. NOLINTBEGIN(readability-identifier-naming)
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "fake_cuda.h"

enum { kMaxNodes = 320, kMaxStreams = 16, kTurnaroundNs = 1000, kLooseEndNs = 400, kUploadNs = 35000, kError = 1 };
static const uint64_t kDeviceEpochNs = 1700000000000000000ULL;

typedef struct Node {
  const Kernel* kernel;
  uint64_t arguments[3];
  const struct Node* original;
  int after;         // the node that a stamp hangs from, or -1
  int is_linked;     // to a later stamp
  int waits;         // as a stamp that starts before its node has ended
  int stream;        // that it was captured on
  unsigned follows;  // a bit for each other stream whose latest node it waits for
} Node;

typedef struct {
  const void* handle;
  uint64_t free_ns;
  void* last_captured;
  unsigned follows;  // for its next captured node
} Stream;

typedef struct {
  Node nodes[kMaxNodes];
  int count;
  int is_uploaded;
} Graph;

static const Kernel kStart = {"opscope_start", 0};
static const Kernel kStamp = {"opscope_stamp", 0};
static const Kernel kWaitingStamp = {"opscope_waiting_stamp", 0};
static const Kernel kEnd = {"opscope_end", 0};
static Stream streams[kMaxStreams];
static uint64_t device_ns;  // of the stream at hand
static uint64_t work_hash;
static Graph* capturing;
int fakeLiveGraphs;  // executables too

static int fails(const char* name) { return getenv("FAKE_CUDA_FAIL") && strcmp(getenv("FAKE_CUDA_FAIL"), name) == 0; }

static uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return kDeviceEpochNs + (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static Node make_node(const Kernel* kernel, void** arguments) {
  const int waits = kernel == &kWaitingStamp;
  if (waits) kernel = &kStamp;
  Node node = {kernel, {0}, NULL, -1, 0, waits, 0, 0};
  if (kernel == &kStart || kernel == &kStamp || kernel == &kEnd) node.arguments[0] = *(uint64_t*)arguments[0];
  if (kernel == &kEnd) {
    node.arguments[1] = *(uint64_t*)arguments[1];
    node.arguments[2] = *(uint32_t*)arguments[2];
  }
  return node;
}

static void execute(const Node* node) {
  uint64_t* slots = (uint64_t*)node->arguments[0];
  uint64_t* out = (uint64_t*)node->arguments[1];
  if (node->kernel == &kStart || node->kernel == &kStamp) *slots = device_ns;
  for (uint64_t i = 0; node->kernel == &kEnd && i < node->arguments[2]; ++i) out[i] = i == 1 ? device_ns : slots[i] | 2;
  if (!slots) work_hash = work_hash * 31 + node->kernel->duration_ns;
  device_ns += node->kernel->duration_ns;
}

static uint64_t later_of(uint64_t a, uint64_t b) { return a > b ? a : b; }

static Stream* stream_of(const void* handle) {
  Stream* stream = streams;
  while (stream->handle && stream->handle != handle) ++stream;
  stream->handle = handle;
  return stream;
}

static void start_submission(void* stream) {
  device_ns = later_of(stream_of(stream)->free_ns, now_ns()) + kTurnaroundNs;
}

uint64_t fakeEndOf(void* stream) { return stream_of(stream)->free_ns; }

void fakeWaitUntil(uint64_t ns) {
  while (now_ns() < ns) {
  }
}

uint64_t fakeSynchronize(void) {
  for (int i = 0; i < kMaxStreams; ++i) fakeWaitUntil(streams[i].free_ns);
  return work_hash;
}

// As an event does that is recorded on `leader`.
void fakeFollow(void* stream, void* leader) {
  Stream* own = stream_of(stream);
  if (capturing) own->follows |= 1U << (stream_of(leader) - streams);
  if (!capturing) own->free_ns = later_of(own->free_ns, fakeEndOf(leader));
}

int cuLaunchKernel(const Kernel* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void* stream, void** arguments, void** extra) {
  (void)gx, (void)gy, (void)gz, (void)bx, (void)by, (void)bz, (void)shared, (void)extra;
  Stream* own = stream_of(stream);
  Node node = make_node(kernel, arguments);
  if (capturing) {
    node.stream = (int)(own - streams);
    node.follows = own->follows;
    own->follows = 0;
    capturing->nodes[capturing->count] = node;
    own->last_captured = &capturing->nodes[capturing->count++];
    return 0;
  }
  start_submission(stream);
  execute(&node);
  own->free_ns = device_ns;
  return 0;
}

int cuStreamBeginCapture(void* stream, int mode) {
  return (void)stream, (void)mode, !(capturing = calloc(1, sizeof(Graph)));
}

int cuStreamEndCapture(void* stream, Graph** graph) {
  ++fakeLiveGraphs;
  *graph = capturing;
  capturing = NULL;
  return (void)stream, 0;
}

int cuStreamGetCaptureInfo_v2(void* stream, int* status, void* id, void* graph, void*** nodes, size_t* count) {
  *status = *count = 1;
  *nodes = &stream_of(stream)->last_captured;
  return (void)id, (void)graph, 0;
}

int cuGraphClone(Graph** clone, const Graph* graph) {
  ++fakeLiveGraphs;
  *clone = memcpy(malloc(sizeof(Graph)), graph, sizeof(Graph));
  for (int i = 0; i < graph->count; ++i) (*clone)->nodes[i].original = &graph->nodes[i];
  return 0;
}

int cuGraphNodeFindInClone(Node** found, const Node* original, Graph* clone) {
  for (int i = 0; i < clone->count; ++i) {
    if (clone->nodes[i].original == original) return *found = &clone->nodes[i], 0;
  }
  return kError;
}

int cuGraphAddKernelNode(Node** added, Graph* graph, Node** after, size_t count, void** parameters) {
  *added = &graph->nodes[graph->count++];
  **added = make_node(parameters[0], parameters[5]);
  (*added)->after = count && after[0]->kernel != &kStamp ? (int)(after[0] - graph->nodes) : -1;
  return 0;
}

int cuGraphAddDependencies_v2(Graph* graph, Node** from, Node** to, const uint8_t* edge) {
  if ((*from)->kernel != &kStamp && (*to)->waits && edge[2] == 1) return (*to)->after = (int)(*from - graph->nodes), 0;
  // Anything else would hold up the program's own kernels.
  if ((*from)->kernel != &kStamp || (*to)->kernel != &kStamp || edge[2] != 1) abort();
  if (graph->nodes[(*from)->after].stream != graph->nodes[(*to)->after].stream) abort();
  (*from)->is_linked = 1;
  return fails("cuGraphAddDependencies_v2");
}

static int fills_chip(const Kernel* kernel) { return fails("full chip") && strcmp(kernel->name, "add") == 0; }

int cuGraphNodeGetDependentNodes_v2(Node* node, Node** next, uint8_t* edges, size_t* count) {
  *count = node[1].kernel && node[1].kernel != &kStamp && node[1].stream == node->stream;
  if (*count) *next = node + 1, edges[2] = (uint8_t)fills_chip(node[1].kernel);
  return 0;
}

// The sizes of attention's launch on an H100, at a depth of 4096.
int cuGraphKernelNodeGetParams(const Node* node, void** parameters) {
  const uint32_t extents[] = {1, fills_chip(node->kernel) ? 33 : 1, 12, 32, 4, 1, 0};
  parameters[0] = (void*)node->kernel;
  return memcpy(parameters + 1, extents, sizeof extents), 0;
}

static int count_side_stamps(const Graph* graph, int is_linked) {
  int count = 0;
  for (int i = 0; i < graph->count; ++i) count += graph->nodes[i].after >= 0 && graph->nodes[i].is_linked == is_linked;
  return count;
}

int cuGraphUpload(Graph* executable) { return executable->is_uploaded = 1, 0; }

static void execute_in_graph(const Node* node, uint64_t* free_ns) {
  device_ns = free_ns[node->stream];
  for (int i = 0; i < kMaxStreams; ++i)
    device_ns = node->follows >> i & 1 ? later_of(device_ns, free_ns[i]) : device_ns;
  execute(node);
  free_ns[node->stream] = device_ns;
}

int cuGraphLaunch(Graph* graph, void* stream) {
  if (graph->nodes[graph->count - 1].kernel == &kStamp && fails("cuGraphLaunch")) return kError;
  start_submission(stream);
  uint64_t free_ns[kMaxStreams];
  for (int op = -1; op < graph->count && (op < 0 || graph->nodes[op].kernel != &kStamp); ++op) {
    if (op == 0 && !graph->is_uploaded && count_side_stamps(graph, 1) > 0) device_ns += kUploadNs;
    for (int i = 0; op == 0 && i < kMaxStreams; ++i) free_ns[i] = device_ns;
    if (op >= 0) execute_in_graph(&graph->nodes[op], free_ns);
    for (int i = 0; i < graph->count; ++i) {
      if (graph->nodes[i].kernel != &kStamp || graph->nodes[i].after != op) continue;
      const Kernel* next = graph->nodes[op + 1].kernel;
      const uint64_t late_ns = fills_chip(next) && !graph->nodes[i].waits ? next->duration_ns / 2 : 0;
      device_ns += late_ns;
      execute(&graph->nodes[i]);
      device_ns -= late_ns;
    }
  }
  for (int loose_ends = count_side_stamps(graph, 0); loose_ends > 1; --loose_ends) device_ns += kLooseEndNs;
  graph->is_uploaded = 1;
  stream_of(stream)->free_ns = device_ns;
  return 0;
}

int cuModuleGetFunction(const Kernel** found, void* module, const char* name) {
  const Kernel* const all[] = {&kStart, &kStamp, &kWaitingStamp, &kEnd};
  for (int i = 0; i < 4; ++i) {
    if (strcmp(name, all[i]->name) == 0) return *found = all[i], 0;
  }
  return (void)module, kError;
}

int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, void* status) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  return (void)version, (void)flags, (void)status, 0;
}

int cudaGetDeviceCount(int* count) {
  *count = 1;
  return fails("old driver") ? 35 : fails("stub driver") ? 34 : 0;
}

int cuInit(unsigned flags) { return (void)flags, fails("cuInit"); }
int cuGraphInstantiateWithFlags(Graph** executable, const Graph* graph) {
  return fails("linked graphs") && count_side_stamps(graph, 1) > 0 ? kError : cuGraphClone(executable, graph);
}
int cuGraphExecUpdate(Graph* executable, const Graph* graph) {
  memcpy(executable->nodes, graph->nodes, sizeof graph->nodes);
  return executable->count = graph->count, 0;
}
int cuGraphGetRootNodes(Graph* graph, Node** roots, size_t* count) { return *roots = graph->nodes, *count = 1, 0; }
int cuGraphAddDependencies(void) { return fails("cuGraphAddDependencies"); }
int cuGraphCreate(Graph** graph) { return ++fakeLiveGraphs, !(*graph = calloc(1, sizeof(Graph))); }
int cuGraphExecKernelNodeSetParams(Graph* executable, Node* node, void** parameters) {
  executable->nodes[0] = make_node(parameters[0], parameters[5]);
  return (void)node, 0;
}
int cuGraphDestroy(Graph* graph) { return --fakeLiveGraphs, graph->count = 0, free(graph), 0; }
int cuGraphExecDestroy(Graph* executable) { return cuGraphDestroy(executable); }
int cuCtxGetCurrent(void** context) { return *context = &device_ns, 0; }
int cuCtxGetDevice(int* device) { return *device = 0; }
int cuDeviceGetAttribute(int* value, int attribute) {
  const int of_h100[] = {[16] = 132, [39] = 2048, [75] = fails("old chip") ? 8 : 9, [82] = 65536};
  return *value = of_h100[attribute], 0;
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const Kernel* kernel) {
  return *blocks = fills_chip(kernel) ? 3 : 12, 0;
}
int cuModuleLoadData(void** module, const char* code) {
  if (fails("old chip") && strstr(code, "sm_90")) return kError;
  if (fails("slow compiler")) nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
  return *module = &device_ns, fails("cuModuleLoadData");
}
int cuMemAlloc_v2(void** memory, size_t bytes) { return !(*memory = calloc(1, bytes)); }
int cuMemFree_v2(void* memory) { return free(memory), 0; }
int cuMemHostGetDevicePointer_v2(void** on_device, void* on_host) { return *on_device = on_host, 0; }
int cuFuncGetName(const char** name, const Kernel* kernel) { return *name = kernel->name, 0; }
int cuFuncGetAttribute(int* value, int attribute, const Kernel* kernel) {
  return *value = attribute != 4 ? 256 : fills_chip(kernel) ? 168 : 40, 0;
}
// NOLINTEND(readability-identifier-naming)
