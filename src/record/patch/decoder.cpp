#include "record/patch/decoder.h"

#include <capstone/capstone.h>

#include <array>
#include <cstring>
#include <span>

namespace opscope::record::patch {
namespace {

#if defined(__x86_64__)
constexpr cs_arch kArchitecture = CS_ARCH_X86;
constexpr cs_mode kMode = CS_MODE_64;

void classify(csh engine, const cs_insn& decoded, Instruction& out) {
  const cs_x86& detail = decoded.detail->x86;
  if (cs_insn_group(engine, &decoded, CS_GRP_CALL)) {
    out.flow = Flow::kCall;
  } else if (cs_insn_group(engine, &decoded, CS_GRP_JUMP) || cs_insn_group(engine, &decoded, CS_GRP_BRANCH_RELATIVE)) {
    out.flow = decoded.id == X86_INS_JMP ? Flow::kJump : Flow::kConditionalJump;
  }
  for (const cs_x86_op& operand : std::span(detail.operands, detail.op_count)) {
    if (operand.type == X86_OP_IMM && out.flow != Flow::kNext) out.target = static_cast<uintptr_t>(operand.imm);
    if (operand.type != X86_OP_MEM) continue;
    if (operand.mem.base == X86_REG_RIP) {
      out.reads_own_address = true;
      out.displacement_at = detail.encoding.disp_offset;
    }
    out.reads_table = operand.mem.scale >= 4 && (out.flow == Flow::kJump || decoded.id == X86_INS_MOVSXD ||
                                                 (decoded.id == X86_INS_MOV && operand.mem.base == X86_REG_INVALID));
  }
  out.grows_frame = decoded.id == X86_INS_PUSH || (decoded.id == X86_INS_SUB && detail.operands[0].type == X86_OP_REG &&
                                                   detail.operands[0].reg == X86_REG_RSP);
}

// The length of a vector instruction in the VEX or EVEX encoding, many of which are newer than Capstone. None jumps.
uint8_t length_of_unknown(const uint8_t* code) {
  const size_t prefix = code[0] == 0xC5 ? 2 : code[0] == 0xC4 ? 3 : code[0] == 0x62 ? 4 : 0;
  if (prefix == 0) return 0;
  const unsigned map = prefix == 2 ? 1 : code[1] & 7;
  const uint8_t opcode = code[prefix];
  const unsigned mode = code[prefix + 1] >> 6;
  const bool has_index = mode != 3 && (code[prefix + 1] & 7) == 4;
  const bool has_no_base = mode == 0 && (code[prefix + (has_index ? 2 : 1)] & 7) == 5;
  const bool has_immediate =
      map == 3 || (map == 1 && ((opcode & 0xFC) == 0x70 || opcode == 0xC2 || (opcode >= 0xC4 && opcode <= 0xC6)));
  return static_cast<uint8_t>(prefix + 2 + has_index +
                              (mode == 1                  ? 1
                               : mode == 2 || has_no_base ? 4
                                                          : 0) +
                              has_immediate);
}
#else
constexpr cs_arch kArchitecture = CS_ARCH_ARM64;
constexpr cs_mode kMode = CS_MODE_ARM;

void classify(csh engine, const cs_insn& decoded, Instruction& out) {
  const cs_arm64& detail = decoded.detail->arm64;
  const bool always = detail.cc == ARM64_CC_INVALID || detail.cc == ARM64_CC_AL;
  if (decoded.id == ARM64_INS_BL || decoded.id == ARM64_INS_BLR) {
    out.flow = Flow::kCall;
  } else if (decoded.id == ARM64_INS_BR || (decoded.id == ARM64_INS_B && always)) {
    out.flow = Flow::kJump;
  } else if (decoded.id != ARM64_INS_RET && cs_insn_group(engine, &decoded, CS_GRP_JUMP)) {
    out.flow = Flow::kConditionalJump;
  }
  const cs_arm64_op* last = detail.op_count > 0 ? &detail.operands[detail.op_count - 1] : nullptr;
  if (out.flow != Flow::kNext && last && last->type == ARM64_OP_IMM) out.target = static_cast<uintptr_t>(last->imm);
  uint32_t word = 0;
  std::memcpy(&word, decoded.bytes, sizeof word);
  const bool loads_literal = (word & 0x3B000000) == 0x18000000;
  out.reads_own_address = loads_literal || decoded.id == ARM64_INS_ADR || decoded.id == ARM64_INS_ADRP;
}

// Newer than Capstone, such as SVE. Only the group of branches could matter.
uint8_t length_of_unknown(const uint8_t* code) { return (code[3] & 0x1C) == 0x14 && (code[3] & 0xFE) != 0xD4 ? 0 : 4; }
#endif

}  // namespace

std::vector<Instruction> decode(Extent code) {
  std::vector<Instruction> instructions;
  csh engine = 0;
  if (cs_open(kArchitecture, kMode, &engine) != CS_ERR_OK) return instructions;
  cs_option(engine, CS_OPT_DETAIL, CS_OPT_ON);
  cs_insn* decoded = cs_malloc(engine);
  for (uintptr_t at = code.begin; decoded && at < code.end; at = instructions.back().end()) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(at);
    size_t left = code.end - at;
    uint64_t address = at;
    Instruction instruction{at};
    if (cs_disasm_iter(engine, &bytes, &left, &address, decoded)) {
      instruction.size = static_cast<uint8_t>(decoded->size);
      classify(engine, *decoded, instruction);
    } else {
      instruction.size = length_of_unknown(reinterpret_cast<const uint8_t*>(at));
      instruction.reads_own_address = true;  // for all that is known, so it is never moved
    }
    if (instruction.size == 0) break;
    instructions.push_back(instruction);
  }
  if (decoded) cs_free(decoded, 1);
  cs_close(&engine);
  return instructions;
}

}  // namespace opscope::record::patch
