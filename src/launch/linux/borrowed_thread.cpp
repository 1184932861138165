#include "launch/linux/borrowed_thread.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace opscope::launch {
namespace {

// What a function may use below its stack pointer.
constexpr uint64_t kRedZoneBytes = 128;
constexpr uint64_t kOwnStackBytes = uint64_t{1} << 20;

// The C library holds none of its allocator's or loader's locks in these.
constexpr std::initializer_list<long> kSleepingCalls = {
    SYS_read,    SYS_ppoll,    SYS_pselect6,   SYS_epoll_pwait, SYS_nanosleep, SYS_clock_nanosleep, SYS_accept,
    SYS_accept4, SYS_recvfrom, SYS_recvmsg,    SYS_wait4,       SYS_waitid,    SYS_rt_sigsuspend,   SYS_restart_syscall,
#if defined(__x86_64__)
    SYS_poll,    SYS_select,   SYS_epoll_wait, SYS_pause,
#endif
};

// Returns 0 if the thread has ended, else the status of its stop.
int wait_for_stop(pid_t thread) {
  int status = 0;
  while (waitpid(thread, &status, __WALL) < 0) {
    if (errno != EINTR) return 0;
  }
  return WIFSTOPPED(status) ? status : 0;
}

bool is_signal_on_its_way(int status) { return status >> 16 == 0; }

bool is_safe_place(const StoppedThread& thread, const std::vector<Mapping>& mappings, bool may_be_running) {
  const uint64_t address = thread.registers.program_counter();
  const auto in =
      std::ranges::find_if(mappings, [&](const Mapping& it) { return address >= it.begin && address < it.end; });
  // The loader reads libraries too, in the middle of its work.
  if (in != mappings.end() && in->file_name().starts_with("ld-")) return false;
  if (const std::optional<SystemCall> call = thread.registers.system_call(thread.id)) {
    // Conditions, semaphores and joins wait in this way; the library's own locks do not.
    if (call->number == SYS_futex)
      return (static_cast<int>(call->second_argument) & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    return std::ranges::count(kSleepingCalls, call->number) > 0;
  }
  if (!may_be_running || in == mappings.end() || !in->path.starts_with('/')) return false;
  const std::string_view file = in->file_name();
  return file.find("alloc") == std::string_view::npos &&
         std::ranges::none_of(
             std::array{"libc.so", "libc-2", "libpthread", "libdl", "libgcc_s", "libasan", "libopscope"},
             [&](const char* prefix) { return file.starts_with(prefix); });
}

// A sleeping thread is preferred, since borrowing it holds no work up.
std::unique_ptr<StoppedThread> stop_at_safe_place(pid_t process, const std::vector<Mapping>& mappings) {
#if defined(__x86_64__)
  constexpr bool kCanSaveRunningThread = true;
#else
  constexpr bool kCanSaveRunningThread = false;  // its SVE registers would be lost
#endif
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  for (bool is_first_round = true; std::chrono::steady_clock::now() < deadline; is_first_round = false) {
    const std::vector<pid_t> threads = threads_of(process);
    if (threads.empty()) throw base::system_failure("it has ended");
    for (const pid_t id : threads) {
      if (status_of(id, "Name") == "opscope" || status_of(id, "State").starts_with('Z')) continue;
      std::unique_ptr<StoppedThread> thread = StoppedThread::stop(id);
      if (thread && is_safe_place(*thread, mappings, kCanSaveRunningThread && !is_first_round)) return thread;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  throw base::system_failure("none of its threads came to a place where it could load a library; try again");
}

}  // namespace

std::unique_ptr<StoppedThread> StoppedThread::stop(pid_t thread) {
  if (ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0) {
    const int error = errno;
    const std::string state = status_of(thread, "State");
    if (error == ESRCH || state.empty() || state[0] == 'Z' || state[0] == 'X') return nullptr;
    throw std::system_error(error, std::generic_category(), "ptrace");
  }
  ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  int status = 0;
  while ((status = wait_for_stop(thread)) != 0 && is_signal_on_its_way(status))
    ptrace(PTRACE_CONT, thread, nullptr, WSTOPSIG(status));
  return std::unique_ptr<StoppedThread>(status != 0 ? new StoppedThread(thread) : nullptr);
}

StoppedThread::~StoppedThread() {
  registers.resume_epoll();
  try {
    registers.store(id);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it has been killed meanwhile
  }
  ptrace(PTRACE_DETACH, id, nullptr, nullptr);
}

BorrowedThread::BorrowedThread(pid_t process, const std::vector<Mapping>& mappings)
    : thread_(stop_at_safe_place(process, mappings)),
      vector_registers_(size_t{64} << 10),
      stack_(thread_->registers.stack_pointer() - kRedZoneBytes) {
  iovec place{vector_registers_.data(), vector_registers_.size()};
  if (ptrace(PTRACE_GETREGSET, id(), Registers::kVectorSet, &place) != 0 ||
      ptrace(PTRACE_GETSIGMASK, id(), sizeof signal_mask_, &signal_mask_) != 0)
    throw std::system_error(errno, std::generic_category(), "ptrace");
  vector_registers_.resize(place.iov_len);
  // A call ends in a fault, and the kernel would take the program's handler away if that signal were blocked.
  uint64_t all_but_faults = ~(uint64_t{1} << (SIGSEGV - 1));
  ptrace(PTRACE_SETSIGMASK, id(), sizeof all_but_faults, &all_but_faults);
  if (const uint64_t locate = find_in_c_library(process, mappings, "__errno_location")) {
    errno_address_ = call(locate);
    errno_word_ = ptrace(PTRACE_PEEKDATA, id(), errno_address_, nullptr);
  }
  unmap_function_ = find_in_c_library(process, mappings, "munmap");
  move_to_own_stack(find_in_c_library(process, mappings, "mmap"));
}

// The thread may be on a goroutine's or a fibre's stack of a few kilobytes, with other data right below it. mmap needs
// a few words of that, whereas dlopen needs many pages.
void BorrowedThread::move_to_own_stack(uint64_t map_function) {
  const uint64_t memory = call_with(map_function, {0, kOwnStackBytes, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, ~uint64_t{0}, 0});
  if (memory == 0 || memory == ~uint64_t{0}) return;
  own_stack_ = memory;
  stack_ = own_stack_ + kOwnStackBytes;
}

void BorrowedThread::leave_own_stack() try {
  stack_ = thread_->registers.stack_pointer() - kRedZoneBytes;
  if (own_stack_ != 0) call(unmap_function_, own_stack_, kOwnStackBytes);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has been killed meanwhile
}

BorrowedThread::~BorrowedThread() {
  leave_own_stack();
  iovec saved{&errno_word_, sizeof(int)};
  iovec in_thread{reinterpret_cast<void*>(errno_address_), sizeof(int)};
  if (errno_address_ != 0) process_vm_writev(id(), &saved, 1, &in_thread, 1, 0);
  iovec place{vector_registers_.data(), vector_registers_.size()};
  ptrace(PTRACE_SETREGSET, id(), Registers::kVectorSet, &place);
  ptrace(PTRACE_SETSIGMASK, id(), sizeof signal_mask_, &signal_mask_);
}

uint64_t BorrowedThread::push(std::span<const std::byte> bytes) {
  stack_ = (stack_ - bytes.size()) & ~uint64_t{15};
  for (size_t done = 0; done < bytes.size(); done += sizeof(long)) {
    long word = 0;
    std::memcpy(&word, &bytes[done], std::min(sizeof word, bytes.size() - done));
    if (ptrace(PTRACE_POKEDATA, id(), stack_ + done, word) != 0)
      throw std::system_error(errno, std::generic_category(), "ptrace");
  }
  return stack_;
}

std::string BorrowedThread::read_text(uint64_t address) const {
  std::string text;
  while (address != 0 && text.size() < 1024 && text.find('\0') == std::string::npos) {
    const long word = ptrace(PTRACE_PEEKDATA, id(), address + text.size(), nullptr);
    text.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  return text.substr(0, text.find('\0'));
}

uint64_t BorrowedThread::call_with(uint64_t function, const std::array<uint64_t, 6>& arguments) {
  // A function expects its stack to be 8 bytes short of aligned, with the return address on top.
  constexpr std::array<std::byte, 16> kZeroes{};
  Registers registers = thread_->registers;
  registers.aim(function, arguments, push(kZeroes) + 8);
  registers.store(id());
  for (int signal = 0;;) {
    ptrace(PTRACE_CONT, id(), nullptr, signal);
    const int status = wait_for_stop(id());
    if (status == 0) throw base::system_failure("it has ended");
    signal = is_signal_on_its_way(status) ? WSTOPSIG(status) : 0;
    if (signal != SIGSEGV) continue;
    registers = Registers::of(id());
    if (registers.program_counter() != 0)
      throw base::system_failure("loading the recorder faulted, and the thread was put back as it was");
    return registers.result();
  }
}

}  // namespace opscope::launch
