// How to get from a frame to its caller's, at one address.
//
// elfutils reads the call frame information, and could also walk a whole stack. But it works each frame's rule out
// afresh, and a program that uses every core loses whatever time the sampler takes. So each address's rule is kept in
// this small form, which knows only the stack pointer, the frame pointer and the return address.
#pragma once

#include <optional>

#include "observe/linux/sampled_thread.h"

namespace opscope::observe {

// A base plus an offset, or what the stack holds at that address.
struct Recipe {
  // The frame's address is that which DWARF calls the CFA: the stack pointer as it was before the call.
  enum class Base : uint8_t { kUnknown, kFrameAddress, kStackPointer, kFramePointer, kLinkRegister };

  Base base = Base::kUnknown;
  int64_t offset = 0;
  bool is_stored = false;
};

// The defaults are for code that has no such information, such as Go's, and so follow the chain of frame pointers.
struct UnwindRule {
  Recipe frame_address = {Recipe::Base::kFramePointer, 16};
  Recipe return_address = {Recipe::Base::kFrameAddress, -8, true};
  Recipe frame_pointer = {Recipe::Base::kFrameAddress, -16, true};
};

// Nothing at the outermost frame, or where the sample's copy of the stack ends.
std::optional<Registers> caller_of(const Registers& callee, const UnwindRule& rule, const RawSample& sample);

}  // namespace opscope::observe
