#include "launch/linux/system_call_filters.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "launch/linux/borrowed_thread.h"

namespace opscope::launch {
namespace {

using Filter = std::vector<sock_filter>;

// Those of the loader, the recorder and its writer, apart from mapping memory and starting a thread.
constexpr std::initializer_list<long> kRecordersCalls = {
    SYS_openat,      SYS_close,      SYS_read,          SYS_pread64,           SYS_write,     SYS_lseek,
    SYS_fstat,       SYS_newfstatat, SYS_fcntl,         SYS_getdents64,        SYS_getcwd,    SYS_madvise,
    SYS_futex,       SYS_getpid,     SYS_gettid,        SYS_sched_getaffinity, SYS_getrusage, SYS_clock_gettime,
    SYS_sched_yield, SYS_munmap,     SYS_rt_sigprocmask};

// Empty if they cannot be read, which takes CAP_SYS_ADMIN.
std::vector<Filter> filters_of(pid_t thread) {
  const std::unique_ptr<StoppedThread> stopped = StoppedThread::stop(thread);
  std::vector<Filter> filters;
  for (long length = 0; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, thread, filters.size(), nullptr)) > 0;) {
    Filter filter(static_cast<size_t>(length));
    ptrace(PTRACE_SECCOMP_GET_FILTER, thread, filters.size(), filter.data());
    filters.push_back(std::move(filter));
  }
  return filters;
}

// A filter judges a call before the kernel looks at its arguments, so most are made with arguments that do nothing.
void make_recorders_calls(bool needs_memory_files) {
  constexpr size_t kBytes = 4096;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory, kBytes, PROT_READ | PROT_WRITE | PROT_EXEC);
  pthread_t thread{};
  const auto do_nothing = [](void* /*unused*/) -> void* { return nullptr; };
  if (pthread_create(&thread, nullptr, do_nothing, nullptr) == 0) pthread_join(thread, nullptr);
  prctl(PR_SET_NAME, "attach-trial");
  syscall(SYS_kill, syscall(SYS_getpid), 0);
  if (needs_memory_files) syscall(SYS_memfd_create, nullptr, 0);
  for (const long number : kRecordersCalls) syscall(number, -1L, 0, 0, 0, 0, 0);
}

bool lets_recorder_live(std::vector<Filter>& filters, bool needs_memory_files) {
  const pid_t trial = fork();
  if (trial == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (Filter& filter : filters) {
      const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
      if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) _exit(1);
    }
    make_recorders_calls(needs_memory_files);
    _exit(0);
  }
  int status = 0;
  return trial > 0 && waitpid(trial, &status, 0) == trial && status == 0;
}

// Kernels before 5.9 say only whether there are any.
long count_filters(pid_t thread) {
  const std::string count = status_of(thread, "Seccomp_filters");
  const bool has_any = std::strtol(status_of(thread, "Seccomp").c_str(), nullptr, 10) != 0;
  return std::max<long>(std::strtol(count.c_str(), nullptr, 10), has_any ? 1 : 0);
}

}  // namespace

void check_system_call_filters(pid_t process, bool needs_memory_files) {
  // Filters that this process has too are those of a container or a service around both.
  long most_filters = count_filters(getpid());
  pid_t strictest = 0;
  for (const pid_t thread : threads_of(process)) {
    if (count_filters(thread) > most_filters) most_filters = count_filters(strictest = thread);
  }
  if (strictest == 0) return;
  std::vector<Filter> filters = filters_of(strictest);
  if (filters.empty()) {
    throw base::system_failure(
        "it has a seccomp filter, which might kill it for loading the recorder. Use sudo, so that opscope can read the "
        "filter, or start it with `opscope run`");
  }
  if (!lets_recorder_live(filters, needs_memory_files))
    throw base::system_failure(
        "its seccomp filter would kill it for loading the recorder; start it with `opscope run`");
}

}  // namespace opscope::launch
