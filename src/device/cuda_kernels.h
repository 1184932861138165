// The PTX with which a CUDA device's roofs are measured. Every kernel takes a buffer, a size and a number of rounds.
#pragma once

#include <string>
#include <vector>

namespace opscope::device {

// Reads the buffer's first `size` 16-byte words, `rounds` times over, past the first-level cache.
std::string read_kernel();

constexpr int kInstructionsPerRound = 512;

struct ArithmeticKernel {
  const char* kind;
  int least_chip;              // as in sm_80
  double operations_per_warp;  // of one instruction
  std::string ptx;
};
std::vector<ArithmeticKernel> arithmetic_kernels();

}  // namespace opscope::device
