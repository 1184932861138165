// Machine code, as far as patching it needs to understand it.
#pragma once

#include <cstdint>
#include <vector>

namespace opscope::record::patch {

enum class Flow : uint8_t { kNext, kCall, kJump, kConditionalJump };

struct Instruction {
  uintptr_t address = 0;
  uint8_t size = 0;
  Flow flow = Flow::kNext;
  uintptr_t target = 0;  // of a direct call or jump
  bool reads_own_address = false;
  uint8_t displacement_at = 0;  // where its 32-bit distance to data is, on x86-64
  bool grows_frame = false;
  bool reads_table = false;  // as the jump of a switch does

  uintptr_t end() const { return address + size; }
  bool is_indirect() const { return flow != Flow::kNext && target == 0; }
};

struct Extent {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool contains(uintptr_t address) const { return address >= begin && address < end; }
};

// The function, or the cold part of one, around this address. It comes from the unwind tables, which a stripped
// program has too. Empty if they have none.
Extent extent_around(uintptr_t address);

// Stops before the first bytes that are no instruction.
std::vector<Instruction> decode(Extent code);

}  // namespace opscope::record::patch
