// The few instructions that a patch is made of, for this processor.
#pragma once

#include <span>

#include "record/patch/decoder.h"

namespace opscope::record::patch {

#if defined(__x86_64__)
constexpr size_t kJumpBytes = 5;
constexpr uintptr_t kJumpReachBytes = uintptr_t{1} << 30;
#else
constexpr size_t kJumpBytes = 4;
constexpr uintptr_t kJumpReachBytes = uintptr_t{1} << 27;
#endif

// Collects code that will stand at `origin`.
class Assembler {
 public:
  explicit Assembler(uintptr_t origin) : origin_(origin) {}

  uintptr_t here() const { return origin_ + code_.size(); }
  std::span<const uint8_t> code() const { return code_; }
  // False once something could not be moved or was out of reach.
  bool ok() const { return ok_; }

  void jump(uintptr_t target);
  void jump_far(const void* target);
  // The callee must preserve every register.
  void call_far(const void* target);
  // Has the same effect here as where it stands.
  void move(const Instruction& instruction);

 private:
  template <class T>
  void put(T value) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(&value);
    code_.insert(code_.end(), bytes, bytes + sizeof value);
  }
  // As a signed number of this many bits.
  uint32_t field(int64_t value, unsigned bits) {
    ok_ = ok_ && value >= -(int64_t{1} << (bits - 1)) && value < int64_t{1} << (bits - 1);
    return static_cast<uint32_t>(value) & (~uint32_t{0} >> (32 - bits));
  }

  uintptr_t origin_;
  std::vector<uint8_t> code_;
  bool ok_ = true;
};

}  // namespace opscope::record::patch
