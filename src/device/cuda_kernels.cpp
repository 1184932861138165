#include "device/cuda_kernels.h"

namespace opscope::device {
namespace {

std::string kernel(int chip, const std::string& body) {
  return ".version 7.0\n.target sm_" + std::to_string(chip) + R"(
.address_size 64
.visible .entry run(.param .u64 buffer_in, .param .u32 size_in, .param .u32 rounds_in) {
  .reg .u64 buffer, at;
  .reg .u32 size, rounds, thread, threads, block, index;
  .reg .b32 a<8>, b<8>, c<8>, d<8>, x, y;
  .reg .pred more;
  ld.param.u64 buffer, [buffer_in];
  ld.param.u32 size, [size_in];
  ld.param.u32 rounds, [rounds_in];
  mov.u32 thread, %tid.x;
  mov.u32 threads, %ntid.x;
  mov.u32 block, %ctaid.x;
  mad.lo.u32 thread, block, threads, thread;
  mov.u32 block, %nctaid.x;
  mul.lo.u32 threads, threads, block;
  mov.b32 x, thread;
  mov.b32 y, size;
)" + body +
         R"(
  // A store that never happens, so that the compiler must keep the work.
  setp.eq.u32 more, rounds, 12345;
  @more st.global.b32 [buffer], y;
  ret;
}
)";
}

// `text` for each of eight chains, with the chain's number in place of #.
std::string for_each_chain(std::string_view text) {
  std::string all;
  for (char chain = '0'; chain < '8'; ++chain) {
    for (const char c : text) all += c == '#' ? chain : c;
  }
  return all;
}

constexpr std::string_view kNextRound = "sub.u32 rounds, rounds, 1; setp.ne.u32 more, rounds, 0; @more bra ROUND;\n";

ArithmeticKernel arithmetic(const char* kind, int chip, double operations, std::string_view instruction) {
  std::string body = for_each_chain("add.u32 a#, x, #; mov.b32 b#, x; mov.b32 c#, x; mov.b32 d#, x;\n") + "ROUND:\n";
  for (int i = 0; i < kInstructionsPerRound / 8; ++i) body += for_each_chain(instruction);
  body += kNextRound;
  return {
      kind, chip, operations,
      kernel(chip, body + for_each_chain("xor.b32 y, y, a#; xor.b32 y, y, b#; xor.b32 y, y, c#; xor.b32 y, y, d#;\n"))};
}

}  // namespace

// `size` is a multiple of eight times the threads.
std::string read_kernel() {
  return kernel(50, "ROUND:\nmov.u32 index, thread;\nWORDS:\n" +
                        for_each_chain("mad.wide.u32 at, index, 16, buffer; ld.global.cg.v4.b32 {a#, b#, c#, d#}, "
                                       "[at]; add.u32 index, index, threads;\n") +
                        for_each_chain("xor.b32 y, y, a#; xor.b32 y, y, b#; xor.b32 y, y, c#; xor.b32 y, y, d#;\n") +
                        "setp.lt.u32 more, index, size; @more bra WORDS;\n" + std::string(kNextRound));
}

std::vector<ArithmeticKernel> arithmetic_kernels() {
  return {
      arithmetic("f32", 50, 2 * 32, "fma.rn.f32 a#, a#, x, y;\n"),
      arithmetic("f16", 60, 4 * 32, "fma.rn.f16x2 a#, a#, x, y;\n"),
      arithmetic("int8", 61, 8 * 32, "dp4a.s32.s32 a#, x, y, a#;\n"),
      arithmetic("f16", 75, 2 * 16 * 8 * 8,
                 "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {a#, b#}, {x, y}, {x}, {a#, b#};\n"),
      arithmetic("int8", 75, 2 * 8 * 8 * 16,
                 "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {a#, b#}, {x}, {y}, {a#, b#};\n"),
      arithmetic("f16", 80, 2 * 16 * 8 * 16,
                 "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {a#, b#}, {x, y, x, y}, {x, y}, {a#, b#};\n"),
      arithmetic("tf32", 80, 2 * 16 * 8 * 8,
                 "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {a#, b#, c#, d#}, {x, y, x, y}, {x, y}, {a#, b#, "
                 "c#, d#};\n"),
      arithmetic("int8", 80, 2 * 16 * 8 * 32,
                 "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {a#, b#, c#, d#}, {x, y, x, y}, {x, y}, {a#, b#, c#, "
                 "d#};\n"),
  };
}

}  // namespace opscope::device
