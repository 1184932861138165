// Times an empty scope of the C API beside two reads of the clock, in turns. Usage: scopes THREADS ROUNDS
// Prints, for each thread and round, the nanoseconds that one of each kind took by the thread's own CPU time.
#define _POSIX_C_SOURCE 200809L
#include <opscope/opscope.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kScopesPerRound = 200000, kMostThreads = 1024 };

static long rounds;
static pthread_barrier_t turn;

static double read_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline void scope(void) { opscope_end(opscope_task_begin("tensor_alloc")); }
static inline void kernel(void) { opscope_end(opscope_kernel_begin("matmul", "f32", 0, 1000000, 4096)); }
static inline void clock_pair(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  clock_gettime(CLOCK_MONOTONIC, &now);
}
// What any profiler that times both ends pays.
static inline void counter_pair(void) {
#if defined(__x86_64__)
  __asm__ volatile("rdtsc\nrdtsc" ::: "rax", "rdx");
#elif defined(__aarch64__)
  __asm__ volatile("mrs x9, cntvct_el0\nmrs x9, cntvct_el0" ::: "x9");
#endif
}

// All threads do the same kind at the same time.
#define MEASURE(kind, count)                                                                              \
  do {                                                                                                    \
    pthread_barrier_wait(&turn);                                                                          \
    const double start_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);                                             \
    const double wall_start_ns = read_ns(CLOCK_MONOTONIC);                                                \
    for (long i = 0; i < (count); ++i) {                                                                  \
      kind();                                                                                             \
      __asm__ volatile("" ::: "memory");                                                                  \
    }                                                                                                     \
    const double wall_ns = read_ns(CLOCK_MONOTONIC) - wall_start_ns;                                      \
    printf(#kind " %f %f\n", (read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / (count), wall_ns / (count)); \
  } while (0)

static void* work(void* unused) {
  for (long round = 0; round < rounds; ++round) {
    MEASURE(scope, kScopesPerRound);
    MEASURE(kernel, kScopesPerRound / 10.0);
    MEASURE(clock_pair, kScopesPerRound / 4.0);
    MEASURE(counter_pair, kScopesPerRound / 4.0);
  }
  return unused;
}

int main(int argc, char** argv) {
  const long threads = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
  if (threads < 1 || threads > kMostThreads) return 2;
  rounds = strtol(argv[2], NULL, 10);
  pthread_t handles[kMostThreads];
  pthread_barrier_init(&turn, NULL, (unsigned)threads);
  for (long i = 0; i < threads; ++i) pthread_create(&handles[i], NULL, work, NULL);
  for (long i = 0; i < threads; ++i) pthread_join(handles[i], NULL);
  return 0;
}
