// An allocator whose lock does not survive a fork, and a fork that comes just when another thread holds that lock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

void* __libc_malloc(size_t bytes);  // NOLINT(readability-identifier-naming)

static atomic_int locked_by;  // a process
static atomic_bool forking;

void* malloc(size_t bytes) {
  const int holder = locked_by;
  if (holder != 0 && holder != getpid()) abort();
  if (gettid() != getpid() && !forking) {
    locked_by = getpid();
    while (!forking) usleep(100);
    usleep(50000);
    locked_by = 0;
  }
  return __libc_malloc(bytes);
}

pid_t fork(void) {
  pid_t (*real_fork)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "fork");
  while (!locked_by) usleep(100);
  forking = 1;
  return real_fork();
}
