#include "observe/linux/unwind_rule.h"

namespace opscope::observe {

std::optional<Registers> caller_of(const Registers& callee, const UnwindRule& rule, const RawSample& sample) {
  // aarch64 may sign a return address in the bits above these.
  constexpr uint64_t kAddressMask = (uint64_t{1} << 48) - 1;
  std::array<uint64_t, 5> bases = {0, 0, callee.sp, callee.fp, callee.link};
  const auto follow = [&](const Recipe& recipe) -> std::optional<uint64_t> {
    if (recipe.base == Recipe::Base::kUnknown) return std::nullopt;
    uint64_t value = bases[static_cast<size_t>(recipe.base)] + static_cast<uint64_t>(recipe.offset);
    if (!recipe.is_stored) return value;
    const uint64_t place = value - sample.registers.sp;
    if (place >= sample.stack.size() || sample.stack.size() - place < sizeof value) return std::nullopt;
    std::memcpy(&value, &sample.stack[place], sizeof value);
    return value;
  };
  const uint64_t frame_address = follow(rule.frame_address).value_or(0);
  if (frame_address < callee.sp) return std::nullopt;
  bases[static_cast<size_t>(Recipe::Base::kFrameAddress)] = frame_address;
  const uint64_t return_address = follow(rule.return_address).value_or(0) & kAddressMask;
  if (return_address == 0 || (return_address == callee.pc && frame_address == callee.sp)) return std::nullopt;
  // In an epilogue the frame pointer is restored already, and its place lies below the copy.
  return Registers{return_address, frame_address, follow(rule.frame_pointer).value_or(callee.fp)};
}

}  // namespace opscope::observe
