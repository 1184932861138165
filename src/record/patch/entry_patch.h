// A jump at a function's entry, for calls that pass through no table.
#pragma once

#include <array>
#include <functional>
#include <string_view>

#include "record/patch/assembler.h"

namespace opscope::record::patch {

class EntryPatch {
 public:
  // Is given code that does what the function did, and returns what to run in its place.
  using Replace = std::function<void*(void* original)>;

  // Changes nothing yet. `observer`, if not null, is a routine that preserves every register. It is called first,
  // and the function then runs on, where replacing it would not be safe.
  EntryPatch(void* function, const Replace& replace, const void* observer);

  // Why it cannot be applied; empty if it can.
  std::string_view refusal() const { return refusal_; }
  bool is_applied() const { return applied_; }
  // Whether a thread that is stopped here would resume in the middle of the jump.
  bool straddles(uintptr_t address) const { return address > function_ && address < function_ + kJumpBytes; }
  // Whether one store takes it back, so that the function may be running.
  bool is_atomic() const { return function_ % 8 + kJumpBytes <= 8; }

  // Takes no lock and allocates nothing. Applying it needs that no thread is straddled.
  void set_applied(bool applied);

 private:
  uintptr_t function_;
  std::array<uint8_t, kJumpBytes> original_{};
  std::array<uint8_t, kJumpBytes> jump_{};
  std::string_view refusal_;
  bool applied_ = false;
};

}  // namespace opscope::record::patch
