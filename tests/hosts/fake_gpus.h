// Several devices for ggml's real scheduler and Meta backend, whose work goes to the fake CUDA driver.
//
// Each is named like ggml's CUDA backend and launches as that does: a graph's first run as plain kernels, and later
// ones as a CUDA graph. Nothing is computed. A node named `time N …` takes `kernel_us[N]` of its device, and one whose
// name ends in `on S` runs on the device's stream S.
#pragma once

#include <dlfcn.h>
#include <ggml-backend-impl.h>
#include <ggml-cpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_cuda.h"

enum { kMostGpus = 4, kMostKernels = 64, kMostExecutables = 256, kStreamsOfGpu = 4 };

typedef struct {
  struct ggml_backend_device device;
  struct ggml_backend_buffer_type buffer_type;
  char name[8];
  char streams[kStreamsOfGpu];  // their addresses are the handles
  Kernel kernels[kMostKernels];
  Kernel incoming_copy;
  struct {
    const void* first_node;
    void* executable;
  } graphs[kMostExecutables];
} Gpu;

static Gpu gpus[kMostGpus];
static void* driver;
static bool has_nccl;
static bool launches_graphs = true;
static Kernel all_reduce = {"ncclDevKernel_AllReduce_Sum_f32_RING_LL", 0};
static const Kernel kBrief = {"brief", 2000};

// How opscope recognises the backend's library.
void* ggml_backend_cuda_reg(void) { return NULL; }

static void* function_of(const char* name) {
  int (*get_address)(const char*, void**, int, uint64_t, void*) = NULL;
  *(void**)&get_address = dlsym(driver, "cuGetProcAddress_v2");
  void* function = NULL;
  get_address(name, &function, 0, 0, NULL);
  return function;
}

static uint64_t call(const char* name, void* first, void* second) {
  uint64_t (*function)(void*, void*, void*, void*) = NULL;
  *(void**)&function = function_of(name);
  return function(first, second, NULL, NULL);
}

static void launch(const Kernel* kernel, void* stream) {
  int (*function)(const Kernel*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**,
                  void**) = NULL;
  *(void**)&function = function_of("cuLaunchKernel");
  function(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL);
}

static void evaluate(Gpu* gpu, struct ggml_cgraph* graph) {
  bool has_forked = false;
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    const struct ggml_tensor* node = ggml_graph_node(graph, i);
    if (ggml_is_empty(node) || node->op == GGML_OP_NONE || node->op == GGML_OP_VIEW) continue;
    const char* on = strstr(node->name, " on ");
    const long stream = on ? strtol(on + 4, NULL, 10) : 0;
    for (int other = 1; other < kStreamsOfGpu && has_forked != (stream > 0); ++other)
      call("fakeFollow", &gpu->streams[has_forked ? 0 : other], &gpu->streams[has_forked ? other : 0]);
    has_forked = stream > 0;
    const bool is_timed = strncmp(node->name, "time ", 5) == 0;
    launch(is_timed ? &gpu->kernels[strtol(node->name + 5, NULL, 10)] : &kBrief, &gpu->streams[stream]);
  }
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph* graph) {
  Gpu* gpu = backend->context;
  int at = 0;
  while (gpu->graphs[at].first_node && gpu->graphs[at].first_node != ggml_graph_node(graph, 0)) ++at;
  if (!launches_graphs || !gpu->graphs[at].first_node) {
    if (launches_graphs) gpu->graphs[at].first_node = ggml_graph_node(graph, 0);
    return evaluate(gpu, graph), GGML_STATUS_SUCCESS;
  }
  if (!gpu->graphs[at].executable) {
    void* captured = NULL;
    call("cuStreamBeginCapture", gpu->streams, NULL);
    evaluate(gpu, graph);
    call("cuStreamEndCapture", gpu->streams, (void*)&captured);
    call("cuGraphInstantiateWithFlags", (void*)&gpu->graphs[at].executable, captured);
    call("cuGraphDestroy", captured, NULL);
  }
  return (int)call("cuGraphLaunch", gpu->graphs[at].executable, gpu->streams) == 0 ? GGML_STATUS_SUCCESS
                                                                                   : GGML_STATUS_FAILED;
}

static void* stream_of(ggml_backend_t backend) { return ((Gpu*)backend->context)->streams; }
static const char* backend_name(ggml_backend_t backend) { return ((Gpu*)backend->context)->name; }
static void free_backend(ggml_backend_t backend) { free(backend); }
static void synchronize(ggml_backend_t backend) {
  call("fakeWaitUntil", (void*)call("fakeEndOf", stream_of(backend), NULL), NULL);
}

// On the source's stream, as in ggml's CUDA backend.
static bool copy_between(ggml_backend_t from, ggml_backend_t to, const struct ggml_tensor* source,
                         struct ggml_tensor* destination) {
  (void)source, (void)destination;
  if (from->iface.get_name != backend_name) return false;
  launch(&((Gpu*)to->context)->incoming_copy, stream_of(from));
  return call("fakeFollow", stream_of(to), stream_of(from)), true;
}

static void record_event(ggml_backend_t backend, ggml_backend_event_t event) {
  event->context = (void*)call("fakeEndOf", stream_of(backend), NULL);
}
// The scheduler has a backend wait only for its own events.
static void queue_wait(ggml_backend_t backend, ggml_backend_event_t event) { (void)backend, (void)event; }
static void wait_for_event(ggml_backend_dev_t device, ggml_backend_event_t event) {
  (void)device, call("fakeWaitUntil", event->context, NULL);
}
static void free_event(ggml_backend_dev_t device, ggml_backend_event_t event) { (void)device, free(event); }
static ggml_backend_event_t new_event(ggml_backend_dev_t device) {
  ggml_backend_event_t event = calloc(1, sizeof *event);
  return event->device = device, event;
}

static ggml_backend_t new_backend(ggml_backend_dev_t device, const char* parameters) {
  ggml_backend_t backend = calloc(1, sizeof *backend);
  backend->iface = (struct ggml_backend_i){.get_name = backend_name,
                                           .free = free_backend,
                                           .cpy_tensor_async = copy_between,
                                           .synchronize = synchronize,
                                           .graph_compute = compute,
                                           .event_record = record_event,
                                           .event_wait = queue_wait};
  backend->device = device;
  backend->context = device->context;
  return (void)parameters, backend;
}

static const char* device_name(ggml_backend_dev_t device) { return ((Gpu*)device->context)->name; }
static const char* description(ggml_backend_dev_t device) { return (void)device, "Synthetic GPU"; }
static void memory(ggml_backend_dev_t device, size_t* free_bytes, size_t* total_bytes) {
  (void)device, *free_bytes = *total_bytes = 1 << 30;
}
static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
  return (void)device, GGML_BACKEND_DEVICE_TYPE_GPU;
}
static ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device) {
  return &((Gpu*)device->context)->buffer_type;
}
static bool supports_op(ggml_backend_dev_t device, const struct ggml_tensor* op) {
  return (void)device, (void)op, true;
}
static bool supports_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
  return type == buffer_type(device);
}
static const char* type_name(ggml_backend_buffer_type_t type) { return device_name(type->device); }
static size_t alignment(ggml_backend_buffer_type_t type) { return (void)type, 64; }
static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t bytes) {
  ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), bytes);
  return buffer->buft = type, buffer;
}

// NCCL's kernels each wait for all the others to have started.
static void* start_nccl(ggml_backend_t* backends, size_t count) {
  return (void)backends, has_nccl ? (void*)count : NULL;
}
static void stop_nccl(void* context) { (void)context; }
static bool reduce_with_nccl(void* context, struct ggml_tensor** tensors) {
  const size_t count = (size_t)context;
  for (size_t i = 0; i < count * count; ++i) call("fakeFollow", gpus[i / count].streams, gpus[i % count].streams);
  for (size_t i = 0; i < count; ++i) launch(&all_reduce, gpus[i].streams);
  return (void)tensors, true;
}
static void* extension(ggml_backend_reg_t registry, const char* name) {
  (void)registry;
  return strcmp(name, "ggml_backend_comm_init") == 0               ? (void*)start_nccl
         : strcmp(name, "ggml_backend_comm_free") == 0             ? (void*)stop_nccl
         : strcmp(name, "ggml_backend_comm_allreduce_tensor") == 0 ? (void*)reduce_with_nccl
                                                                   : NULL;
}

static bool start_gpus(void) {
  static struct ggml_backend_reg registry = {.iface = {.get_proc_address = extension}};
  for (int i = 0; i < kMostGpus; ++i) {
    Gpu* gpu = &gpus[i];
    snprintf(gpu->name, sizeof gpu->name, "CUDA%d", i);
    gpu->device = (struct ggml_backend_device){{.get_name = device_name,
                                                .get_description = description,
                                                .get_memory = memory,
                                                .get_type = device_type,
                                                .init_backend = new_backend,
                                                .get_buffer_type = buffer_type,
                                                .supports_op = supports_op,
                                                .supports_buft = supports_type,
                                                .event_new = new_event,
                                                .event_free = free_event,
                                                .event_synchronize = wait_for_event},
                                               &registry,
                                               gpu};
    gpu->buffer_type = (struct ggml_backend_buffer_type){
        {.get_name = type_name, .alloc_buffer = allocate, .get_alignment = alignment}, &gpu->device, NULL};
  }
  return (driver = dlopen("libcuda.so.1", RTLD_NOW)) != NULL;
}
