#include "record/cuda/chip.h"

#include "record/cuda/driver.h"

namespace opscope::record::cuda {
namespace {

constexpr int kWarpThreads = 32;
// A thread gets its registers in multiples of this.
constexpr int kRegisterStep = 8;
// The registers lie in four equal parts, and a stamp's warp needs 512 in one of them.
constexpr int kSpareRegisters = 4 * 512;

int rounded_up(int value, int step) { return (value + step - 1) / step * step; }

}  // namespace

Chip::Chip(int device) {
  const Driver& cu = driver();
  cu.device_attribute(&multiprocessors_, abi::kMultiprocessorsAttribute, device);
  cu.device_attribute(&threads_, abi::kThreadsPerMultiprocessorAttribute, device);
  cu.device_attribute(&registers_, abi::kRegistersPerMultiprocessorAttribute, device);
}

bool Chip::is_filled_by(const abi::KernelNode& kernel) const {
  const Driver& cu = driver();
  const auto grid_blocks = static_cast<int64_t>(abi::volume_of(kernel.grid));
  const auto block_threads = static_cast<int>(abi::volume_of(kernel.block));
  int resident_blocks = 0;
  int thread_registers = 0;
  if (grid_blocks < multiprocessors_ ||
      !cu.occupancy(&resident_blocks, kernel.function, block_threads, kernel.shared_bytes) ||
      grid_blocks < int64_t{resident_blocks} * multiprocessors_ ||
      !cu.function_attribute(&thread_registers, abi::kRegistersAttribute, kernel.function))
    return false;
  const int resident_threads = resident_blocks * rounded_up(block_threads, kWarpThreads);
  return resident_threads < threads_ &&
         resident_threads * rounded_up(thread_registers, kRegisterStep) > registers_ - kSpareRegisters;
}

}  // namespace opscope::record::cuda
