// A program that uses ggml directly, in the ways that llama.cpp does not.
//
// usage: ggml_host SCENE THREADS GRAPHS OPS
// Each graph is a chain of OPS additions of a vector of ones; the sum of all results is printed.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int threads;
static long graphs;
static int ops;

static struct ggml_context* new_context(size_t extra_bytes) {
  const size_t bytes = (size_t)(ops + 64) * 1024 + ggml_graph_overhead_custom((size_t)ops + 64, false) + extra_bytes;
  return ggml_init((struct ggml_init_params){bytes, NULL, false});
}

// Through a backend if there is one, else by calling the CPU code itself.
static void compute(struct ggml_context* context, struct ggml_tensor* result, ggml_backend_t backend) {
  struct ggml_cgraph* graph = ggml_new_graph_custom(context, (size_t)ops + 64, false);
  ggml_build_forward_expand(graph, result);
  struct ggml_cplan plan = ggml_graph_plan(graph, threads, NULL);
  plan.work_data = malloc(plan.work_size + 1);
  for (long i = 0; i < graphs; ++i)
    (void)(backend ? ggml_backend_graph_compute(backend, graph) : ggml_graph_compute(graph, &plan));
  free(plan.work_data);
}

static void* add_chain(void* backend) {
  static const char* const kNames[] = {"=1+1", "a\"b,c", "line\nbreak", "\xff\xfe", "<b>|`x`", "\x1b[31mred", "层-7"};
  struct ggml_context* context = new_context(0);
  struct ggml_tensor* ones = ggml_set_f32(ggml_new_tensor_1d(context, GGML_TYPE_F32, 16), 1);
  struct ggml_tensor* sum = ones;
  for (int i = 0; i < ops; ++i) {
    sum = ggml_add(context, sum, ones);
    if (i < 7) ggml_set_name(sum, kNames[i]);
  }
  compute(context, sum, backend);
  printf("%g\n", ggml_get_f32_1d(sum, 0));
  fflush(stdout);
  ggml_free(context);
  return NULL;
}

static void* add_chain_on_backend(void* unused) {
  ggml_backend_t backend = ggml_backend_cpu_init();
  ggml_backend_cpu_set_n_threads(backend, threads);
  add_chain(backend);
  ggml_backend_free(backend);
  return unused;
}

static void concurrently(void) {
  pthread_t others[3];
  for (int i = 0; i < 3; ++i) pthread_create(&others[i], NULL, add_chain_on_backend, NULL);
  for (int i = 0; i < 3; ++i) pthread_join(others[i], NULL);
}

// As Go runs a goroutine: one line of work, each graph on whichever thread is free.
static pthread_barrier_t turns;
static void* take_turns(void* own_turn) {
  for (int turn = 0; turn < 20; ++turn) {
    if (turn % 2 == *(int*)own_turn) add_chain(NULL);
    pthread_barrier_wait(&turns);
  }
  return NULL;
}
static void in_turns(void) {
  int own_turns[] = {0, 1};
  pthread_t other;
  pthread_barrier_init(&turns, NULL, 2);
  pthread_create(&other, NULL, take_turns, &own_turns[1]);
  take_turns(&own_turns[0]);
  pthread_join(other, NULL);
}

// The child leaves by _exit, as those of Python's multiprocessing do.
static void with_fork(void) {
  add_chain(NULL);
  if (fork() == 0) {
    add_chain(NULL);
    _exit(0);
  }
  wait(NULL);
  add_chain(NULL);
}

// Prints the count of graphs done, with the time, until it is killed or, after 0.8 s, crashes.
static void until_stopped(bool crash) {
  struct timespec start;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (long rounds = 1;; ++rounds) {
    add_chain(NULL);
    clock_gettime(CLOCK_MONOTONIC, &now);
    const double seconds = (double)(now.tv_sec - start.tv_sec) + (double)(now.tv_nsec - start.tv_nsec) / 1e9;
    printf("done %ld %f\n", rounds * graphs, seconds);
    fflush(stdout);
    if (crash && seconds > 0.8) abort();
    usleep(2000);
  }
}

// As a scheduler that is out of the recorder's sight does it: each graph as two views of its list of nodes.
static void in_two_splits(void) {
  struct ggml_context* context = new_context(0);
  struct ggml_tensor* sum = ggml_new_f32(context, 1);
  for (int i = 0; i < ops; ++i) sum = ggml_add(context, sum, sum);
  struct ggml_cgraph* graph = ggml_new_graph_custom(context, (size_t)ops + 64, false);
  ggml_build_forward_expand(graph, sum);
  struct ggml_cplan plan = ggml_graph_plan(graph, 1, NULL);
  struct {
    int size, node_count, leaf_count;
    struct ggml_tensor** nodes;
    void* rest[16];
  } view;
  for (long split = 0; split < 2 * graphs; ++split) {
    memcpy(&view, graph, sizeof view);
    view.node_count = ops / 2;
    view.nodes += split % 2 * view.node_count;
    (void)ggml_graph_compute((struct ggml_cgraph*)&view, &plan);
  }
  ggml_free(context);
}

// A convolution and an op that no cost model can know.
static void do_nothing(struct ggml_tensor* out, const struct ggml_tensor* in, int thread, int count, void* unused) {
  (void)out, (void)in, (void)thread, (void)count, (void)unused;
}
static void convolution(void) {
  struct ggml_context* context = new_context(1 << 22);
  struct ggml_tensor* kernel = ggml_set_f32(ggml_new_tensor_4d(context, GGML_TYPE_F32, 3, 5, 4, 6), 1);
  struct ggml_tensor* image = ggml_set_f32(ggml_new_tensor_4d(context, GGML_TYPE_F32, 33, 21, 4, 2), 1);
  struct ggml_tensor* result = ggml_conv_2d_direct(context, kernel, image, 2, 1, 0, 0, 1, 1);
  compute(context, ggml_map_custom1(context, result, do_nothing, 1, NULL), NULL);
  // With all ones and no padding, each output is the number of products that went into it.
  printf("%g\n", ggml_get_f32_1d(result, 0) * (double)ggml_nelements(result));
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const char* scene = argv[1];
  threads = (int)strtol(argv[2], NULL, 10);
  graphs = strtol(argv[3], NULL, 10);
  ops = (int)strtol(argv[4], NULL, 10);
  if (strcmp(scene, "direct") == 0) add_chain(NULL);
  if (strcmp(scene, "backend") == 0) add_chain_on_backend(NULL);
  if (strcmp(scene, "concurrent") == 0) concurrently();
  if (strcmp(scene, "splits") == 0) in_two_splits();
  if (strcmp(scene, "turns") == 0) in_turns();
  if (strcmp(scene, "fork") == 0) with_fork();
  if (strcmp(scene, "endless") == 0 || strcmp(scene, "crash") == 0) until_stopped(scene[0] == 'c');
  if (strcmp(scene, "convolution") == 0) convolution();
  for (int round = 0; round < 3 && strcmp(scene, "two-kinds") == 0; ++round) {
    add_chain(NULL);
    ops = round == 0 ? 2 * ops : ops / 2;
  }
  if (strcmp(scene, "exec") == 0) {
    add_chain(NULL);
    argv[1] = "direct";
    execv(argv[0], argv);
  }
  if (strcmp(scene, "close-files") == 0) {
    add_chain(NULL);
    for (int file = 3; file < 256; ++file) close(file);
    if (chdir("/") != 0) return 1;
    add_chain(NULL);
  }
  return 0;
}
