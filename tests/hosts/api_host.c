// Uses the C API, well and badly. Usage: api_host SCENE [COUNT]
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <math.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long count = 1;

static void task(const char* name) { opscope_end(opscope_task_begin(name)); }

static void* nested_tasks(void* unused) {
  for (long i = 0; i < count; ++i) {
    const opscope_scope outer = opscope_task_begin("outer");
    task("inner");
    opscope_end(outer);
  }
  return unused;
}

static void on_threads(int threads, void* (*work)(void*), void* argument) {
  pthread_t handles[8];
  for (int i = 0; i < threads; ++i) pthread_create(&handles[i], NULL, work, argument);
  for (int i = 0; i < threads; ++i) pthread_join(handles[i], NULL);
}

static void threads(void) {
  for (int round = 0; round < 3; ++round) on_threads(4, nested_tasks, NULL);
}

static void* end_it(void* scope) {
  opscope_end(*(opscope_scope*)scope);
  return NULL;
}

static void late_task(void) { task("late"); }

static void misuse(void) {
  atexit(late_task);
  const opscope_scope first = opscope_task_begin("first");
  const opscope_scope second = opscope_task_begin("second");
  opscope_end(first);
  opscope_end(second);
  opscope_end(second);
  opscope_end(0);
  opscope_task_begin("never ended");
  opscope_scope stolen = opscope_task_begin("stolen");
  on_threads(1, end_it, &stolen);
  task(NULL);
  opscope_end(opscope_kernel_begin(NULL, NULL, 77, OPSCOPE_UNKNOWN_OPS, UINT64_MAX));
  opscope_node(1, NULL, 0, NULL, 8);
  opscope_node(1, "again", 0, NULL, 8);
  opscope_node(2, "other", 0, NULL, 8);
  opscope_node_free(2);
  opscope_node(2, "after a free", 0, NULL, 8);
  opscope_edge(1, 1);
  opscope_fuse(1, 2);
  opscope_fuse(2, 1);
  opscope_heap_alloc(5, 100);
  opscope_heap_alloc(5, 200);
  opscope_heap_free(6);
  opscope_pool_free(9, 0);
  opscope_counter("ratio", NAN);
  opscope_device_task("NPU", 2, 1, "backwards");
}

static void* busy(void* unused) {
  for (;;) task("busy");
  return unused;
}

static void exit_while_busy(void) {
  pthread_t handle;
  task("main");
  pthread_create(&handle, NULL, busy, NULL);
}

static void on_timer(int number) {
  (void)number;
  task("handler");  // NOLINT(bugprone-signal-handler): that is the test
}

static void interrupted(void) {
  task("main");
  struct sigaction action = {.sa_handler = on_timer};
  sigaction(SIGALRM, &action, NULL);
  // A timer that repeats by itself could leave a slow machine no time for anything else.
  const long rounds = count / 1000;
  count = 1000;
  for (long round = 0; round < rounds; ++round) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 20}}, NULL);
    nested_tasks(NULL);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

static void names(void) {
  static char name[5000];
  for (int i = 0; i < 3000; ++i) {
    snprintf(name, sizeof name, "name %d", i % 300);
    task(name);
  }
  memset(name, 'x', sizeof name - 1);
  task(name);
  opscope_end(opscope_kernel_begin("=<b>&;\"\n\xff", "f32", 0, 10, 10));
}

static void stop_and_start(void) {
  const opscope_scope around = opscope_task_begin("around");
  opscope_stop();
  printf("%d", opscope_recording());
  task("unseen");
  opscope_heap_alloc(1, 1);
  const opscope_scope unseen = opscope_task_begin("unseen");
  opscope_start();
  printf("%d", opscope_recording());
  opscope_end(unseen);
  opscope_heap_free(1);
  task("seen");
  opscope_end(around);
}

static void flush_and_die(void) {
  opscope_phase_begin("serving");
  task("flushed");
  opscope_flush();
  raise(SIGKILL);
}

static void forks(void) {
  const opscope_scope around = opscope_task_begin("around");
  opscope_heap_alloc(1, 64);
  const pid_t child = fork();
  opscope_heap_free(1);
  task(child ? "parent" : "child");
  opscope_end(around);
  if (child == 0) _exit(0);
  waitpid(child, NULL, 0);
}

static void device(void) {
  opscope_node(1, "conv", 7, "f16", 64);
  const opscope_scope graph = opscope_graph_begin();
  const uint64_t now = opscope_now_ns();
  opscope_device_copy("NPU", now, now + 500, "upload", OPSCOPE_HOST_TO_DEVICE, 4096);
  opscope_device_kernel("NPU", now + 1000, now + 3000, "conv3x3", "f16", 1, 8000, 1000);
  opscope_device_kernel("NPU", now + 3000, now + 9000, "conv3x3", "f16", 1, 8000, 1000);
  opscope_device_task("NPU", now + 9000, now + 9700, "fence");
  opscope_end(graph);
  for (int i = 1; i <= 3; ++i) opscope_counter("queue depth", i * 1.5);
}

static void wasteful(void) {
  opscope_heap_alloc(1, 3 << 20);
  opscope_pool_commit(1, 1 << 20);
  opscope_pool_alloc(1, 0, 1 << 18);
  for (int i = 0; i < 8; ++i) {
    opscope_jit_lookup_end(opscope_jit_lookup_begin("cache", NULL), i == 0);
    if (i > 0) opscope_jit_compile_end(opscope_jit_compile_begin("add", NULL), 100);
  }
}

static void loads_library(void) {
  void* library = dlopen(getenv("LIBRARY"), RTLD_NOW);
  if (!library) abort();
  dlclose(library);
  if (!dlopen(getenv("LIBRARY"), RTLD_NOW)) abort();
}

static void kernel(const char* name, uint64_t node) { opscope_end(opscope_kernel_begin(name, "f32", node, 1, 1)); }

static void* work(void* unused) {
  kernel("part", 0);
  return unused;
}

static void pool(void) {
  for (int graph = 0; graph < 5; ++graph) {
    const opscope_scope whole = opscope_graph_begin();
    pthread_t workers[3];
    for (int i = 0; i < 3; ++i) pthread_create(&workers[i], NULL, work, NULL);
    for (int i = 0; i < 3; ++i) pthread_join(workers[i], NULL);
    opscope_end(whole);
  }
}

static void within(void) {
  const opscope_scope phase = opscope_phase_begin("serve");
  task("prepare");
  const opscope_scope outer = opscope_kernel_begin("outer", "f32", 0, 1, 1);
  const opscope_scope inner = opscope_kernel_begin("inner", "f32", 0, 1, 1);
  const opscope_scope module = opscope_jit_compile_begin("module", NULL);
  opscope_jit_compile_end(opscope_jit_compile_begin("function", NULL), 1);
  opscope_jit_compile_end(module, 1);
  opscope_end(inner);
  opscope_end(outer);
  opscope_end(phase);
  task("afterwards");
}

// One producer in two fusions, one node in two kernels, and a pool that shrinks before another grows.
static void shared(void) {
  const char* const ops[] = {"SCALE", "ADD", "MUL", "CONV"};
  for (uint64_t id = 1; id <= 4; ++id) opscope_node(id, ops[id - 1], 0, "f32", 4);
  for (uint64_t id = 2; id <= 3; ++id) {
    opscope_edge(id, 1);
    opscope_fuse(1, id);
    kernel(ops[id - 1], id);
    opscope_pool_commit(id, 1 << 20);
    opscope_pool_alloc(id, 0, 1 << 20);
    opscope_pool_free(id, 0);
    opscope_pool_commit(id, 16);
  }
  kernel("im2col", 4);
  kernel("gemm", 4);
}

static void replaces_itself(void) {
  task("before");
  execlp("echo", "echo", "done", (char*)NULL);
}

static void hangs(void) {
  opscope_kernel_begin("stuck", "f32", 0, 1, 1);
  opscope_flush();
  nanosleep(&(struct timespec){0, 400000000}, NULL);
  raise(SIGKILL);
}

static void nested(void) { nested_tasks(NULL); }

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } scenes[] = {
      {"nested", nested}, {"threads", threads},         {"misuse", misuse},       {"exit-busy", exit_while_busy},
      {"names", names},   {"interrupted", interrupted}, {"stop", stop_and_start}, {"flush", flush_and_die},
      {"fork", forks},    {"device", device},           {"wasteful", wasteful},   {"dlopen", loads_library},
      {"pool", pool},     {"within", within},           {"shared", shared},       {"exec", replaces_itself},
      {"hang", hangs}};
  if (argc > 2) count = strtol(argv[2], NULL, 10);
  for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; ++i) {
    if (strcmp(argv[1], scenes[i].name) != 0) continue;
    scenes[i].play();
    return puts("done") < 0;
  }
  return 2;
}
