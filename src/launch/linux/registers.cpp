#include "launch/linux/registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>
#include <system_error>

namespace opscope::launch {

Registers Registers::of(pid_t thread) {
  Registers registers;
  iovec place{&registers.values_, sizeof registers.values_};
  if (ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &place) != 0)
    throw std::system_error(errno, std::generic_category(), "ptrace");
  return registers;
}

void Registers::store(pid_t thread) const {
  iovec place{const_cast<RegisterValues*>(&values_), sizeof values_};
  if (ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &place) != 0)
    throw std::system_error(errno, std::generic_category(), "ptrace");
}

#if defined(__x86_64__)

const int Registers::kVectorSet = NT_X86_XSTATE;

uint64_t Registers::program_counter() const { return values_.rip; }
uint64_t Registers::stack_pointer() const { return values_.rsp; }
uint64_t Registers::result() const { return values_.rax; }

std::optional<SystemCall> Registers::system_call(pid_t /*thread*/) const {
  const auto number = static_cast<long>(values_.orig_rax);
  return number < 0 ? std::nullopt : std::optional(SystemCall{number, values_.rsi});
}

void Registers::resume_epoll() {
  constexpr long kRestartUnlessHandled = 514;  // ERESTARTNOHAND, which is the kernel's own
  const bool is_epoll = values_.orig_rax == SYS_epoll_wait || values_.orig_rax == SYS_epoll_pwait;
  if (is_epoll && static_cast<long>(values_.rax) == -EINTR) values_.rax = static_cast<uint64_t>(-kRestartUnlessHandled);
}

void Registers::aim(uint64_t function, const std::array<uint64_t, 6>& arguments, uint64_t stack) {
  constexpr uint64_t kDirectionFlag = 1U << 10;
  values_.rip = function;
  values_.rsp = stack;
  values_.rdi = arguments[0];
  values_.rsi = arguments[1];
  values_.rdx = arguments[2];
  values_.rcx = arguments[3];
  values_.r8 = arguments[4];
  values_.r9 = arguments[5];
  values_.rax = 0;
  values_.orig_rax = ~0ULL;
  values_.eflags &= ~kDirectionFlag;
}

#else

const int Registers::kVectorSet = NT_FPREGSET;

uint64_t Registers::program_counter() const { return values_.pc; }
uint64_t Registers::stack_pointer() const { return values_.sp; }
uint64_t Registers::result() const { return values_.regs[0]; }

// The kernel has already wound an interrupted call back to its instruction.
std::optional<SystemCall> Registers::system_call(pid_t thread) const {
  constexpr uint32_t kSupervisorCall = 0xD4000001;
  const auto instruction = static_cast<uint32_t>(ptrace(PTRACE_PEEKTEXT, thread, values_.pc, nullptr));
  if (instruction != kSupervisorCall) return std::nullopt;
  return SystemCall{static_cast<long>(values_.regs[8]), values_.regs[1]};
}

void Registers::resume_epoll() {}

void Registers::aim(uint64_t function, const std::array<uint64_t, 6>& arguments, uint64_t stack) {
  values_.pc = function;
  values_.sp = stack & ~uint64_t{15};
  values_.regs[30] = 0;
  for (size_t i = 0; i < arguments.size(); ++i) values_.regs[i] = arguments[i];
}

#endif

}  // namespace opscope::launch
