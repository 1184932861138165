// Patching functions' entries, on machine code that is written out here so that no compiler changes it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>

#include "record/patch/entry_patch.h"

#if defined(__x86_64__)

asm(R"(
.macro function name
  .text
  .balign 16
  .globl \name
\name:
  .cfi_startproc
.endm
function begins_with_branch  # abs(x), unless x is 0; then 7
  test %edi, %edi
  je 1f
  jmp abs@PLT
1: mov $7, %eax
  ret
  .cfi_endproc
function begins_with_data  # abs(x + 40)
  add 1f(%rip), %edi
  jmp abs@PLT
  .cfi_endproc
1: .long 40
function loops_into_entry
  xor %eax, %eax
1: dec %edi
  jg 1b
  jmp abs@PLT
  .cfi_endproc
function cold_part_jumps_into_entry
  xor %eax, %eax
2: dec %edi
  jg cold_part
  jmp abs@PLT
  .cfi_endproc
function cold_part
  jmp 2b
  .cfi_endproc
function begins_with_call
  push %rax
  call abs@PLT
  pop %rcx
  ret
  .cfi_endproc
function may_switch_into_entry
  xor %eax, %eax
  inc %edi
  nop
  movslq (%rsi, %rdi, 4), %rax
  jmp *%rax
  .cfi_endproc
function spares_registers
  lea 1(%rdi), %eax
  add %eax, %eax
  ret
  .cfi_endproc
function too_short
  ret
  .cfi_endproc
.balign 16
without_table:
  jmp abs@PLT
)");
extern "C" int begins_with_branch(int), begins_with_data(int), loops_into_entry(int), cold_part_jumps_into_entry(int),
    begins_with_call(int), may_switch_into_entry(int), spares_registers(int), too_short(int), without_table(int);

namespace opscope::record::patch {
namespace {

using Function = int(int);
Function* original = nullptr;

EntryPatch patch_to_negate(Function* function) {
  const auto replace = [](void* moved) {
    original = reinterpret_cast<Function*>(moved);
    return reinterpret_cast<void*>(+[](int x) { return -original(x); });
  };
  return {reinterpret_cast<void*>(function), replace, nullptr};
}

TEST(EntryPatch, MovesBranchesAndAddressesAndCanBeTakenBack) {
  const std::vector<std::tuple<Function*, int, int>> cases = {
      {begins_with_branch, 0, 7}, {begins_with_branch, -3, 3}, {begins_with_data, -45, 5}};
  for (const auto& [function, argument, result] : cases) {
    EntryPatch patch = patch_to_negate(function);
    ASSERT_EQ(patch.refusal(), "");
    EXPECT_EQ(function(argument), result);
    patch.set_applied(true);
    EXPECT_EQ(function(argument), -result);
    patch.set_applied(false);
    EXPECT_EQ(function(argument), result);
  }
}

TEST(EntryPatch, RefusesWhatIsNotSureToBeSafeAndChangesNothing) {
  const std::vector<std::pair<Function*, std::string>> cases = {
      {loops_into_entry, "jumps back"}, {cold_part_jumps_into_entry, "jumps back"},
      {begins_with_call, "call"},       {may_switch_into_entry, "switch"},
      {spares_registers, "registers"},  {too_short, "short"},
      {without_table, "unwind table"}};
  for (const auto& [function, reason] : cases) {
    const auto* code = reinterpret_cast<const char*>(function);
    const std::string before(code, kJumpBytes);
    EntryPatch patch = patch_to_negate(function);
    patch.set_applied(true);
    EXPECT_THAT(std::string(patch.refusal()), testing::HasSubstr(reason));
    EXPECT_EQ(std::string(code, kJumpBytes), before);
  }
}

TEST(EntryPatch, KnowsWhereAStoppedThreadIsInTheWay) {
  const EntryPatch patch = patch_to_negate(begins_with_branch);
  const auto entry = reinterpret_cast<uintptr_t>(begins_with_branch);
  EXPECT_FALSE(patch.straddles(entry));
  EXPECT_TRUE(patch.straddles(entry + 2));
  EXPECT_FALSE(patch.straddles(entry + kJumpBytes));
}

}  // namespace
}  // namespace opscope::record::patch

#endif
