#include "record/patch/safety.h"

#include <algorithm>

namespace opscope::record::patch {
namespace {

// Stubs that lead into other libraries may have no unwind tables.
constexpr uintptr_t kStubBytes = 16;

bool has_switch(const std::vector<Instruction>& code) {
  const auto jumps_anywhere = [](const Instruction& it) { return it.flow == Flow::kJump && it.is_indirect(); };
  return std::ranges::any_of(code, jumps_anywhere) && std::ranges::any_of(code, &Instruction::reads_table);
}

// Whether it calls code that its compiler cannot have seen, and so counts as overwriting every register that it may.
bool reaches_unknown_code(uintptr_t function) {
  constexpr size_t kMostFunctions = 64;
  std::vector<uintptr_t> found = {function};
  for (size_t next = 0; next < std::min(found.size(), kMostFunctions); ++next) {
    const Extent known = extent_around(found[next]);
    const Extent extent = known.end != 0 ? known : Extent{found[next], found[next] + kStubBytes};
    const std::vector<Instruction> code = decode(extent);
    for (const Instruction& instruction : code) {
      if (instruction.is_indirect() && (instruction.flow == Flow::kCall || !has_switch(code))) return true;
      if (known.end == 0 || instruction.target == 0 || extent.contains(instruction.target)) continue;
      if (std::ranges::count(found, instruction.target) == 0) found.push_back(instruction.target);
    }
  }
  return false;
}

// The function and whatever it jumps to outside itself, which includes its cold parts.
std::vector<Instruction> with_outlying_parts(std::vector<Instruction> code, Extent extent) {
  std::vector<uintptr_t> seen = {extent.begin};
  for (size_t i = 0, own = code.size(); i < own; ++i) {
    if (code[i].flow == Flow::kCall || code[i].target == 0 || extent.contains(code[i].target)) continue;
    const Extent part = extent_around(code[i].target);
    if (part.end == 0 || std::ranges::count(seen, part.begin) > 0) continue;
    seen.push_back(part.begin);
    const std::vector<Instruction> more = decode(part);
    code.insert(code.end(), more.begin(), more.end());
  }
  return code;
}

}  // namespace

Verdict examine(uintptr_t function, size_t jump_bytes) {
  const auto refuse = [](std::string_view reason) { return Verdict{reason, {}}; };
  const Extent extent = extent_around(function);
  if (extent.begin != function) return refuse("it has no unwind table");
  if (extent.end - extent.begin < jump_bytes) return refuse("it is too short");
  const std::vector<Instruction> code = decode(extent);
  if (code.empty() || code.back().end() != extent.end) return refuse("it has an unknown instruction");

  Verdict verdict;
  for (const Instruction& instruction : code) {
    if (instruction.address < function + jump_bytes) verdict.displaced.push_back(instruction);
  }
  // An exception could not unwind through a call that has been moved.
  if (std::ranges::count(verdict.displaced, Flow::kCall, &Instruction::flow) > 0)
    return refuse("it begins with a call");
  const Extent moved{function, verdict.displaced.back().end()};
  for (const Instruction& instruction : with_outlying_parts(code, extent)) {
    const bool starts_afresh =
        instruction.target == function && (instruction.flow == Flow::kCall || !extent.contains(instruction.address));
    if (moved.contains(instruction.target) && !starts_afresh) return refuse("it jumps back into its first bytes");
  }
  // A switch's cases come after the frame has been built.
  const size_t count = verdict.displaced.size();
  const bool in_prologue = code[count - 1].grows_frame || (count < code.size() && code[count].grows_frame);
  if (count > 1 && !in_prologue && has_switch(code)) return refuse("a switch could lead into its first bytes");
  verdict.may_use_every_register = reaches_unknown_code(function);
  return verdict;
}

}  // namespace opscope::record::patch
