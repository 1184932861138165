#include "device/cpu_kernels.h"

#include <array>

#include "base/x86_features.h"
#include "model/roof.h"
#include "os/machine.h"

namespace opscope::device {
namespace {

namespace roof = model::roof;

// Assembly, so that no compiler can fold the work away and no build flag is needed for an instruction. Each loop has
// twelve independent chains, enough to hide any instruction's latency.
constexpr double kChains = 12;

#if defined(__x86_64__)

#define OPSCOPE_LOOP(body)                                                                                             \
  [](uint64_t rounds) {                                                                                                \
    asm volatile("vzeroall\n1:\n.irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" body "\n.endr\ndec %0\njnz 1b\nvzeroupper"         \
                 : "+r"(rounds)::"cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                   "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                                              \
  }

bool has_feature(unsigned subleaf, size_t word, unsigned bit) { return base::has_cpuid_bit(7, subleaf, word, bit); }

bool may_use_tiles() { return has_feature(0, 3, 25) && os::may_use(os::CpuFeature::kAmxTiles); }

// Six products of 16 × 64 by 64 × 16 bytes.
void multiply_tiles(uint64_t rounds) {
  alignas(64) std::array<uint8_t, 64> layout{1};
  for (size_t tile = 0; tile < 8; ++tile) {
    layout[16 + 2 * tile] = 64;
    layout[48 + tile] = 16;
  }
  asm volatile(
      "ldtilecfg %1\n1:\n.irp r,0,1,2,3,4,5\ntdpbssd %%tmm6, %%tmm7, %%tmm\\r\n.endr\ndec %0\njnz 1b\ntilerelease"
      : "+r"(rounds)
      : "m"(layout)
      : "cc");
}

#elif defined(__aarch64__)

#define OPSCOPE_LOOP(body)                                                                                        \
  [](uint64_t rounds) {                                                                                           \
    asm volatile(                                                                                                 \
        ".irp r,16,17,18,19,20,21,22,23,24,25,26,27,28\nmovi v\\r\\().16b, 0\n.endr\n"                            \
        "1:\n.irp r,16,17,18,19,20,21,22,23,24,25,26,27\n" body "\n.endr\nsubs %0, %0, 1\nb.ne 1b"                \
        : "+r"(rounds)::"cc", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", \
          "v28");                                                                                                 \
  }

// An instruction by its code, which an assembler takes whatever chip it builds for. Both its sources are v28.
#define OPSCOPE_ENCODED_LOOP(opcode) OPSCOPE_LOOP(".inst " #opcode " | (28 << 16) | (28 << 5) | \\r")

#endif

template <size_t kBytes>
__attribute__((always_inline)) inline void read_with(const char* memory, size_t bytes, size_t streams) {
  // A typedef, because GCC ignores the attribute on an alias in a template.
  typedef uint64_t Vector __attribute__((vector_size(kBytes)));  // NOLINT(modernize-use-using)
  constexpr size_t kStride = 512;
  const size_t stream_bytes = bytes / streams / kStride * kStride;
  for (const char* at = memory; at < memory + stream_bytes; at += kStride) {
    for (const char* stream = at; stream < at + streams * stream_bytes; stream += stream_bytes) {
#pragma GCC unroll 32
      for (size_t i = 0; i < kStride / kBytes; ++i) {
        [[maybe_unused]] const Vector loaded = reinterpret_cast<const volatile Vector*>(stream)[i];
      }
    }
  }
}

#if defined(__x86_64__)
__attribute__((target("avx512f"))) void read_avx512(const char* memory, size_t bytes, size_t streams) {
  read_with<64>(memory, bytes, streams);
}
__attribute__((target("avx"))) void read_avx(const char* memory, size_t bytes, size_t streams) {
  read_with<32>(memory, bytes, streams);
}
#endif

}  // namespace

std::vector<ArithmeticLoop> arithmetic_loops() {
  std::vector<ArithmeticLoop> loops;
  [[maybe_unused]] const auto add = [&](bool present, std::string_view kind, double operations, void (*run)(uint64_t)) {
    if (present) loops.push_back({kind, run, kChains * operations});
  };
  // Without instructions of their own, half-precision numbers are widened and multiplied as f32.
#if defined(__x86_64__)
  const base::X86Features cpu = base::find_x86_features();
  const bool avx2 = cpu.avx2 && cpu.fma;
  const bool avx512 = cpu.avx512bw;
  for (const std::string_view kind : {roof::kF32, roof::kF16}) {
    add(avx2 && !avx512, kind, 16, OPSCOPE_LOOP("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\r"));
    add(avx512, kind, 32, OPSCOPE_LOOP("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\r"));
  }
  add(avx512 && has_feature(0, 3, 23), roof::kF16, 64, OPSCOPE_LOOP("vfmadd231ph %%zmm14, %%zmm15, %%zmm\\r"));
  add(avx2 && !avx512, roof::kInt8, 64,
      OPSCOPE_LOOP("vpmaddubsw %%ymm14, %%ymm15, %%ymm13\nvpaddw %%ymm13, %%ymm\\r, %%ymm\\r"));
  add(avx2 && !avx512 && has_feature(1, 0, 4), roof::kInt8, 64,
      OPSCOPE_LOOP("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\r"));
  add(avx512, roof::kInt8, 128,
      OPSCOPE_LOOP("vpmaddubsw %%zmm14, %%zmm15, %%zmm13\nvpaddw %%zmm13, %%zmm\\r, %%zmm\\r"));
  add(avx512 && cpu.avx512vnni, roof::kInt8, 128, OPSCOPE_LOOP("vpdpbusd %%zmm14, %%zmm15, %%zmm\\r"));
  add(may_use_tiles(), roof::kInt8, 2.0 * 16 * 16 * 64 * 6 / kChains, multiply_tiles);
#elif defined(__aarch64__)
  for (const std::string_view kind : {roof::kF32, roof::kF16})
    add(true, kind, 8, OPSCOPE_LOOP("fmla v\\r\\().4s, v28.4s, v28.4s"));
  add(os::may_use(os::CpuFeature::kArmHalfFloats), roof::kF16, 16, OPSCOPE_ENCODED_LOOP(0x4e400c00));  // fmla .8h
  add(true, roof::kInt8, 16, OPSCOPE_LOOP("smlal v\\r\\().8h, v28.8b, v28.8b"));
  add(os::may_use(os::CpuFeature::kArmDotProduct), roof::kInt8, 32, OPSCOPE_ENCODED_LOOP(0x4e809400));    // sdot
  add(os::may_use(os::CpuFeature::kArmInt8Matrices), roof::kInt8, 64, OPSCOPE_ENCODED_LOOP(0x4e80a400));  // smmla
#endif
  return loops;
}

void read_memory(const char* memory, size_t bytes, size_t streams) {
#if defined(__x86_64__)
  static const base::X86Features cpu = base::find_x86_features();
  if (cpu.avx512f) return read_avx512(memory, bytes, streams);
  if (cpu.avx) return read_avx(memory, bytes, streams);
#endif
  read_with<16>(memory, bytes, streams);
}

}  // namespace opscope::device
