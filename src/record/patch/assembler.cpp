#include "record/patch/assembler.h"

#include <array>
#include <cstring>

namespace opscope::record::patch {
namespace {

int64_t distance(uintptr_t from, uintptr_t to) { return static_cast<int64_t>(to - from); }

template <class T>
T read_at(uintptr_t address) {
  T value{};
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

}  // namespace

#if defined(__x86_64__)

void Assembler::jump(uintptr_t target) {
  put<uint8_t>(0xE9);
  put(field(distance(here() + 4, target), 32));
}

void Assembler::jump_far(const void* target) {
  put(std::array<uint8_t, 6>{0xFF, 0x25, 0, 0, 0, 0});  // jmp *0(%rip)
  put(target);
}

void Assembler::call_far(const void* target) {
  put(std::array<uint8_t, 8>{0xFF, 0x15, 2, 0, 0, 0, 0xEB, 8});  // call *2(%rip); jmp over the address
  put(target);
}

void Assembler::move(const Instruction& instruction) {
  if (instruction.flow == Flow::kJump && instruction.target != 0) return jump(instruction.target);
  if (instruction.flow == Flow::kConditionalJump) {
    const auto bytes = read_at<std::array<uint8_t, 2>>(instruction.address);
    const bool is_short = (bytes[0] & 0xF0) == 0x70;
    ok_ = ok_ && (is_short || (bytes[0] == 0x0F && (bytes[1] & 0xF0) == 0x80));
    put(std::array<uint8_t, 2>{0x0F, static_cast<uint8_t>(0x80 | (bytes[is_short ? 0 : 1] & 0x0F))});
    return put(field(distance(here() + 4, instruction.target), 32));
  }
  const size_t start = code_.size();
  const auto* bytes = reinterpret_cast<const uint8_t*>(instruction.address);
  code_.insert(code_.end(), bytes, bytes + instruction.size);
  if (!instruction.reads_own_address) return;
  ok_ = ok_ && instruction.displacement_at != 0;
  if (!ok_) return;
  const auto old = read_at<int32_t>(instruction.address + instruction.displacement_at);
  const uint32_t moved = field(old + distance(here(), instruction.end()), 32);
  std::memcpy(&code_[start + instruction.displacement_at], &moved, sizeof moved);
}

#else

void Assembler::jump(uintptr_t target) { put(0x14000000 | field(distance(here(), target) / 4, 26)); }

// Any call may overwrite x16.
void Assembler::jump_far(const void* target) {
  put(std::array<uint32_t, 2>{0x58000050, 0xD61F0200});  // ldr x16, .+8; br x16
  put(target);
}

void Assembler::call_far(const void* /*target*/) { ok_ = false; }

void Assembler::move(const Instruction& instruction) {
  const auto word = read_at<uint32_t>(instruction.address);
  if (instruction.flow == Flow::kJump && instruction.target != 0) return jump(instruction.target);
  if (instruction.flow == Flow::kConditionalJump) {
    const bool tests_bit = (word & 0x7E000000) == 0x36000000;
    put((word & ~(tests_bit ? 0x0007FFE0U : 0x00FFFFE0U)) | 2 << 5);  // to the second of these jumps
    jump(here() + 8);
    return jump(instruction.target);
  }
  if (!instruction.reads_own_address) return put(word);
  const bool is_adrp = (word & 0x9F000000) == 0x90000000;
  ok_ = ok_ && is_adrp;
  const int32_t old_pages = static_cast<int32_t>((word >> 5 & 0x7FFFF) << 13 | (word >> 29 & 3) << 11) >> 11;
  const uint32_t pages = field(old_pages + distance(here() >> 12, instruction.address >> 12), 21);
  put((word & 0x9F00001F) | (pages & 3) << 29 | (pages >> 2) << 5);
}

#endif

}  // namespace opscope::record::patch
