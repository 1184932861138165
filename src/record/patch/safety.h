// Decides whether a function's first instructions can give way to a jump.
#pragma once

#include <string_view>

#include "record/patch/decoder.h"

namespace opscope::record::patch {

struct Verdict {
  std::string_view refusal;            // empty if they can
  std::vector<Instruction> displaced;  // by the jump
  // If not, callers in its source file may keep values in registers that any other function would overwrite.
  bool may_use_every_register = false;
};

Verdict examine(uintptr_t function, size_t jump_bytes);

}  // namespace opscope::record::patch
