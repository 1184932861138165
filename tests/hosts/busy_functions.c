// Spends known times in known functions, within two ops and between graphs, and prints the CPU time that each took.
//
// usage: busy_functions THREADS GRAPHS
// It also prints how many pages its second op has touched for the first time.
#include <ggml-cpu.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { kFirstOp, kSecondOp, kBetween, kParts };
enum { kTurns = 800000, kPagesPerGraph = 100, kPageBytes = 4096 };

static atomic_long spent_ns[kParts];
static long touched_pages;

static long thread_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

#define SPIN(turns)                                                                       \
  for (unsigned long value = 1, turn = 0; turn < (turns); value = value * value + turn++) \
  __asm__ volatile("" : "+r"(value))

__attribute__((noinline)) void exported_kernel(void) { SPIN(6UL * kTurns); }
__attribute__((noinline)) static void hidden_kernel(void) { SPIN(3UL * kTurns); }
__attribute__((noinline)) void choose_next_token(void) { SPIN(4UL * kTurns); }

__attribute__((noinline)) void prepare_next_graph(void) {
  const long start_ns = thread_ns();
  choose_next_token();
  spent_ns[kBetween] += thread_ns() - start_ns;
}

static void first_op(struct ggml_tensor* result, const struct ggml_tensor* input, int thread, int threads, void* data) {
  (void)result, (void)input, (void)thread, (void)threads, (void)data;
  const long start_ns = thread_ns();
  exported_kernel();
  spent_ns[kFirstOp] += thread_ns() - start_ns;
}

// Only the first thread has work in it.
static void second_op(struct ggml_tensor* result, const struct ggml_tensor* a, const struct ggml_tensor* b, int thread,
                      int threads, void* data) {
  (void)result, (void)a, (void)b, (void)threads, (void)data;
  if (thread != 0) return;
  const long start_ns = thread_ns();
  hidden_kernel();
  spent_ns[kSecondOp] += thread_ns() - start_ns;
  const size_t bytes = (size_t)kPagesPerGraph * kPageBytes;
  char* pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t at = 0; at < bytes; at += kPageBytes, ++touched_pages) pages[at] = 1;
  munmap(pages, bytes);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  struct ggml_context* context = ggml_init((struct ggml_init_params){.mem_size = 1 << 22});
  struct ggml_tensor* input = ggml_new_tensor_1d(context, GGML_TYPE_F32, 64);
  struct ggml_tensor* first = ggml_map_custom1(context, input, first_op, GGML_N_TASKS_MAX, NULL);
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, ggml_map_custom2(context, first, input, second_op, GGML_N_TASKS_MAX, NULL));
  struct ggml_cplan plan = ggml_graph_plan(graph, (int)strtol(argv[1], NULL, 10), NULL);
  for (long left = strtol(argv[2], NULL, 10); left > 0; --left) {
    if (ggml_graph_compute(graph, &plan) != GGML_STATUS_SUCCESS) return 1;
    prepare_next_graph();
  }
  printf("{\"exported_kernel\": %ld, \"hidden_kernel\": %ld, \"choose_next_token\": %ld, \"pages\": %ld}\n",
         (long)spent_ns[kFirstOp], (long)spent_ns[kSecondOp], (long)spent_ns[kBetween], touched_pages);
  return 0;
}
