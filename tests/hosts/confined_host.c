// A ggml program that does to its own process what daemons and sandboxes do.
//
// usage: confined_host SCENE[+SCENE...] [first]
// It computes 100 additions, plays the scene, computes 100 more and prints their sum, 200. With `first`, the scene
// comes before any use of ggml. The status is 77 if the system forbids the scene.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <ggml-cpu.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kGraphs = 10, kOps = 10, kForbidden = 77, kNobody = 65534 };

static double total;

static double add_ones(int graphs) {
  struct ggml_context* context = ggml_init((struct ggml_init_params){1 << 20, NULL, false});
  struct ggml_tensor* one = ggml_new_f32(context, 1);
  struct ggml_tensor* sum = ggml_new_f32(context, 0);
  for (int i = 0; i < kOps; ++i) sum = ggml_add(context, sum, one);
  struct ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, sum);
  struct ggml_cplan plan = ggml_graph_plan(graph, 1, NULL);
  double result = 0;
  for (int i = 0; i < graphs; ++i) {
    if (ggml_graph_compute(graph, &plan) == GGML_STATUS_SUCCESS) result += ggml_get_f32_1d(sum, 0);
  }
  ggml_free(context);
  return result;
}

// Long enough for a thread that the program knows nothing of to wake up and act.
static void linger(void) { usleep(300000); }

static void* finish(void* unused) {
  while (total < 2 * kGraphs * kOps) total += add_ones(kGraphs);
  linger();
  printf("%g\n", total);
  fflush(stdout);
  return unused;
}

static void require(bool allowed, const char* what) {
  if (allowed) return;
  perror(what);
  exit(kForbidden);
}

// For every thread of the process.
static void forbid(unsigned call, unsigned other_call, unsigned penalty) {
  struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 1, 0),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other_call, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, penalty), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "no_new_privs");
  require(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0, "seccomp");
}

static void open_kills(void) {
  // ggml reads /proc/cpuinfo for its device. The recorder sees neither of these calls.
  ggml_cpu_init();
  ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
  forbid(SYS_openat, SYS_openat2, SECCOMP_RET_KILL_PROCESS);
}

static void open_fails(void) { forbid(SYS_openat, SYS_openat2, SECCOMP_RET_ERRNO | EPERM); }

static void clone_kills(void) { forbid(SYS_clone, SYS_clone3, SECCOMP_RET_KILL_PROCESS); }

// The kernel refuses this to a process with a second thread.
static void new_namespace(void) { require(unshare(CLONE_NEWUSER) == 0, "unshare"); }

static void drop_root(void) { require(getuid() == 0 && setuid(kNobody) == 0, "setuid"); }

static void enter_jail(void) {
  mkdir("jail", 0755);
  require(chroot("jail") == 0 && chdir("/") == 0, "chroot");
}

// The process then ends with its last thread.
static void leave_main(void) {
  pthread_t other;
  require(pthread_create(&other, NULL, finish, NULL) == 0, "pthread_create");
  pthread_exit(NULL);
}

// A daemon closes 0 to 2, and counts on getting them back from its next three calls of open(). Another thread that
// opens a file has one of them only for microseconds, hence the many rounds.
static void reopen_standard_files(void) {
  const int output = dup(STDOUT_FILENO);
  bool taken = false;
  for (const time_t end = time(NULL) + 3; !taken && time(NULL) < end;) {
    for (int file = 0; file < 3; ++file) close(file);
    add_ones(1);
    usleep(20);
    for (int file = 0; file < 3; ++file) taken |= open("/dev/null", O_RDWR) != file;
  }
  dup2(output, STDOUT_FILENO);
  if (taken) puts("someone else took a descriptor");
}

// Whichever of 0 to 2 are closed by now, and 2 in any case, become files of data.
static void data_in_standard_files(void) {
  close(STDERR_FILENO);
  for (int file = 0; file < STDERR_FILENO;) {
    file = open("data", O_WRONLY | O_CREAT | O_APPEND, 0644);
    dprintf(file, "descriptor %d\n", file);
  }
}

static void census(void) {
  linger();
  struct stat tasks;
  require(stat("/proc/self/task", &tasks) == 0, "/proc");
  const bool has_child = waitpid(-1, NULL, WNOHANG | __WALL) != -1;
  printf("threads %d, children %d\n", (int)tasks.st_nlink - 2, has_child);
}

static void ptrace_kills(void) { forbid(SYS_ptrace, SYS_reboot, SECCOMP_RET_KILL_PROCESS); }

static void wait_for_input(void) {
  puts("waiting");
  fflush(stdout);
  getchar();
}

static void die(void) { raise(SIGKILL); }

static void leak(void) {
  static void* volatile last;
  for (int i = 0; i < 10; ++i) last = malloc(1000);
  (void)last;
}

static void nothing(void) {}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } scenes[] = {{"open-kills", open_kills},
                {"open-fails", open_fails},
                {"clone-kills", clone_kills},
                {"ptrace-kills", ptrace_kills},
                {"wait", wait_for_input},
                {"unshare", new_namespace},
                {"setuid", drop_root},
                {"chroot", enter_jail},
                {"pthread_exit", leave_main},
                {"reopen", reopen_standard_files},
                {"data", data_in_standard_files},
                {"census", census},
                {"die", die},
                {"leak", leak},
                {"nothing", nothing}};
  if (argc < 2) return 2;
  if (argc == 2) total = add_ones(kGraphs);
  for (const char* name = strtok(argv[1], "+"); name; name = strtok(NULL, "+")) {
    size_t i = 0;
    while (strcmp(name, scenes[i].name) != 0) {
      if (++i == sizeof scenes / sizeof *scenes) return 2;
    }
    scenes[i].play();
  }
  finish(NULL);
  return 0;
}
