// A stopped thread's registers, on this kind of processor.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>

namespace opscope::launch {

#if defined(__x86_64__)
using RegisterValues = user_regs_struct;
#else
// The kernel's layout, for which glibc 2.17 has another name than later versions.
struct RegisterValues {
  uint64_t regs[31];  // NOLINT(modernize-avoid-c-arrays)
  uint64_t sp, pc, pstate;
};
#endif

struct SystemCall {
  long number = 0;
  uint64_t second_argument = 0;
};

class Registers {
 public:
  // The kinds of register that a call may change, beyond these.
  static const int kVectorSet;

  // Both throw std::system_error.
  static Registers of(pid_t thread);
  void store(pid_t thread) const;

  uint64_t program_counter() const;
  uint64_t stack_pointer() const;
  uint64_t result() const;
  // The one that stopping has interrupted.
  std::optional<SystemCall> system_call(pid_t thread) const;
  // Has epoll_wait go on, which alone among the calls that sleep would fail after a stop.
  void resume_epoll();

  // For a call that returns to address 0. On x86-64, `stack` must point to that address.
  void aim(uint64_t function, const std::array<uint64_t, 6>& arguments, uint64_t stack);

 private:
  RegisterValues values_{};
};

}  // namespace opscope::launch
