// Threads of another process, stopped with ptrace.
#pragma once

#include <memory>
#include <span>

#include "launch/linux/registers.h"
#include "launch/process_map.h"

namespace opscope::launch {

// Stopped for as long as this lives.
class StoppedThread {
 public:
  // Null if the thread has ended. Throws std::system_error if it may not be traced.
  static std::unique_ptr<StoppedThread> stop(pid_t thread);
  ~StoppedThread();
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;

  const pid_t id;
  Registers registers;  // with which it goes on

 private:
  explicit StoppedThread(pid_t thread) : id(thread), registers(Registers::of(thread)) {}
};

// Calls functions on a thread that holds none of the C library's locks, and then leaves it as it was.
class BorrowedThread {
 public:
  // Throws if no thread comes to such a place within seconds.
  BorrowedThread(pid_t process, const std::vector<Mapping>& mappings);
  ~BorrowedThread();
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;

  pid_t id() const { return thread_->id; }
  uint64_t program_counter() const { return thread_->registers.program_counter(); }

  // False if the process has no memory to spare for a stack, so that nothing may be called.
  bool has_own_stack() const { return own_stack_ != 0; }

  // Puts the bytes on the stack, and returns their address.
  uint64_t push(std::span<const std::byte> bytes);
  uint64_t push(const std::string& text) { return push(std::as_bytes(std::span(text.c_str(), text.size() + 1))); }
  std::string read_text(uint64_t address) const;
  uint64_t call(uint64_t function, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0) {
    return call_with(function, {a, b, c});
  }

 private:
  uint64_t call_with(uint64_t function, const std::array<uint64_t, 6>& arguments);
  void move_to_own_stack(uint64_t map_function);
  void leave_own_stack();

  std::unique_ptr<StoppedThread> thread_;
  std::vector<std::byte> vector_registers_;
  uint64_t signal_mask_ = 0;
  uint64_t stack_ = 0;
  uint64_t own_stack_ = 0;
  uint64_t unmap_function_ = 0;
  uint64_t errno_address_ = 0;
  long errno_word_ = 0;
};

}  // namespace opscope::launch
