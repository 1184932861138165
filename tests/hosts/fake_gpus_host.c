// Runs a schedule of known kernel times on the devices of fake_gpus.h, and prints a hash of the work that they did.
//
// usage: fake_gpus_host SCENE DEVICES PARTS ROUNDS TIMES…
// TIMES are in microseconds: for each device, that of a copy or an all-reduce into it, and then that of each of its
// PARTS.
//   layers    PARTS micro-batches each pass through all devices, and the host waits only after the last.
//   fallback  a tensor split of PARTS layers, with ggml's own all-reduce of copies and additions.
//   nccl      the same, with an all-reduce that takes the first device's time.
//   forks     on one device, a layer for each three PARTS, which run side by side on streams.
// With FAKE_GPUS_EAGER set, no CUDA graphs are used. With FAKE_GPUS_HEAD=ROWS, the last of a tensor split's PARTS is an
// output for 0 or 1 tokens, which no all-reduce follows. With FAKE_GPUS_MASK set, the first device of `layers` also
// sends a value to the last.
#include <ggml-alloc.h>
#include <unistd.h>

#include "fake_gpus.h"

enum { kWidth = 64, kBranches = 3, kPauseUs = 2000 };

static int device_count;
static int parts;

static struct ggml_context* new_context(void) { return ggml_init((struct ggml_init_params){1 << 22, NULL, true}); }

static struct ggml_tensor* new_matrix(struct ggml_context* context, const char* name, int layer) {
  return ggml_format_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, kWidth, kWidth), "blk.%d.%s.weight", layer, name);
}

static void place_weights(struct ggml_context* weights, ggml_backend_t backend) {
  ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors(weights, backend), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

static struct ggml_cgraph* graph_of(struct ggml_context* nodes, struct ggml_tensor* result) {
  struct ggml_cgraph* graph = ggml_new_graph(nodes);
  ggml_set_output(result);
  ggml_build_forward_expand(graph, result);
  return graph;
}

static void run_layers(long rounds) {
  ggml_backend_t backends[kMostGpus + 1];
  struct ggml_tensor* matrices[kMostGpus];
  for (int i = 0; i < device_count; ++i) {
    struct ggml_context* weights = new_context();
    matrices[i] = new_matrix(weights, "up", i);
    place_weights(weights, backends[i] = ggml_backend_dev_init(&gpus[i].device, NULL));
  }
  backends[device_count] = ggml_backend_cpu_init();
  ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, device_count + 1, 256, true, false);
  launches_graphs = false;
  for (long step = 0; step < rounds * parts; ++step) {
    struct ggml_context* nodes = new_context();
    struct ggml_tensor* x = matrices[0];
    struct ggml_tensor* first = NULL;
    for (int i = 0; i < device_count; ++i) {
      x = ggml_format_name(ggml_mul_mat(nodes, matrices[i], x), "time %ld", step % parts);
      first = first ? first : x;
    }
    if (getenv("FAKE_GPUS_MASK")) x = ggml_add(nodes, x, ggml_mul_mat(nodes, matrices[device_count - 1], first));
    ggml_backend_sched_reset(scheduler);
    ggml_backend_sched_graph_compute_async(scheduler, graph_of(nodes, x));
    ggml_free(nodes);
    if ((step + 1) % parts == 0) ggml_backend_sched_synchronize(scheduler), usleep(kPauseUs);
  }
}

static struct ggml_backend_meta_split_state split(const struct ggml_tensor* tensor, void* unused) {
  struct ggml_backend_meta_split_state state = {.axis = GGML_BACKEND_SPLIT_AXIS_MIRRORED, .nr = {1}, .n_segments = 1};
  if (strstr(tensor->name, "up")) state.axis = GGML_BACKEND_SPLIT_AXIS_1;
  if (strstr(tensor->name, "down")) state.axis = GGML_BACKEND_SPLIT_AXIS_0;
  for (int i = 0; i < device_count && state.axis != GGML_BACKEND_SPLIT_AXIS_MIRRORED; ++i)
    state.ne[i] = kWidth / device_count;
  return (void)unused, state;
}

static struct ggml_cgraph* build_tensor_split(ggml_backend_t backend) {
  struct ggml_context* weights = new_context();
  struct ggml_context* nodes = new_context();
  struct ggml_tensor* input = ggml_set_name(ggml_new_tensor_1d(weights, GGML_TYPE_F32, kWidth), "input");
  struct ggml_tensor* x = input;
  const char* head_rows = getenv("FAKE_GPUS_HEAD");
  for (int layer = 0; layer < parts; ++layer) {
    const bool is_head = head_rows && layer == parts - 1;
    if (is_head && *head_rows == '0') x = ggml_view_2d(nodes, x, kWidth, 0, x->nb[1], 0);
    x = ggml_format_name(ggml_mul_mat(nodes, new_matrix(weights, "up", layer), x), "time %d", layer);
    if (is_head) break;
    x = ggml_mul_mat(nodes, new_matrix(weights, "down", layer), x);
    if (!head_rows || layer < parts - 2) x = ggml_add(nodes, x, input);
  }
  place_weights(weights, backend);
  return graph_of(nodes, x);
}

static struct ggml_cgraph* build_forks(ggml_backend_t backend) {
  struct ggml_context* weights = new_context();
  struct ggml_context* nodes = new_context();
  struct ggml_cgraph* graph = ggml_new_graph(nodes);
  struct ggml_tensor* x = ggml_new_tensor_1d(weights, GGML_TYPE_F32, kWidth);
  for (int part = 0; part < parts; part += kBranches) {
    struct ggml_tensor* branches[kBranches];
    x = ggml_sqr(nodes, x);
    for (int i = 0; i < kBranches; ++i) {
      branches[i] = ggml_mul_mat(nodes, new_matrix(weights, "up", part + i), x);
      ggml_build_forward_expand(graph, ggml_format_name(branches[i], "time %d on %d", part + i, i + 1));
    }
    x = ggml_add(nodes, ggml_add(nodes, branches[0], branches[1]), branches[2]);
  }
  place_weights(weights, backend);
  ggml_build_forward_expand(graph, x);
  return graph;
}

static void run_one_graph(bool forks, long rounds) {
  ggml_backend_dev_t devices[kMostGpus];
  for (int i = 0; i < kMostGpus; ++i) devices[i] = &gpus[i].device;
  ggml_backend_t backend = ggml_backend_dev_init(
      forks ? devices[0] : ggml_backend_meta_device(devices, (size_t)device_count, split, NULL), NULL);
  struct ggml_cgraph* graph = forks ? build_forks(backend) : build_tensor_split(backend);
  ggml_backend_t backends[] = {backend, ggml_backend_cpu_init()};
  ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, 2, GGML_DEFAULT_GRAPH_SIZE, false, false);
  ggml_backend_sched_alloc_graph(scheduler, graph);
  for (long round = 0; round < rounds; ++round) ggml_backend_sched_graph_compute(scheduler, graph), usleep(kPauseUs);
}

int main(int argc, char** argv) {
  if (argc < 5 || !start_gpus()) return 2;
  device_count = (int)strtol(argv[2], NULL, 10);
  parts = (int)strtol(argv[3], NULL, 10);
  if (device_count < 1 || device_count > kMostGpus || argc != 5 + device_count * (parts + 1)) return 2;
  char** times = &argv[5];
  for (int i = 0; i < device_count; ++i) {
    gpus[i].incoming_copy = (Kernel){"copy", 1000 * strtoull(*times++, NULL, 10)};
    for (int part = 0; part < parts; ++part)
      gpus[i].kernels[part] = (Kernel){"mul_mat", 1000 * strtoull(*times++, NULL, 10)};
  }
  all_reduce.duration_ns = gpus[0].incoming_copy.duration_ns;
  has_nccl = strcmp(argv[1], "nccl") == 0;
  launches_graphs = !getenv("FAKE_GPUS_EAGER");
  const long rounds = strtol(argv[4], NULL, 10);
  strcmp(argv[1], "layers") == 0 ? run_layers(rounds) : run_one_graph(strcmp(argv[1], "forks") == 0, rounds);
  return printf("%llx\n", (unsigned long long)call("fakeSynchronize", NULL, NULL)) < 0;
}
