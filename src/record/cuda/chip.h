// How many threads a GPU can hold at once.
#pragma once

#include "record/cuda/abi.h"

namespace opscope::record::cuda {

class Chip {
 public:
  Chip() = default;
  explicit Chip(int device);

  // Whether this kernel takes so many registers of every multiprocessor that a stamp fits on none. Decoding's attention
  // does in a long context: three blocks of 128 threads with 168 registers each would leave 1,024 of 65,536. A light
  // kernel that takes every thread does not count, since its blocks end too soon to keep a stamp out for long.
  bool is_filled_by(const abi::KernelNode& kernel) const;

 private:
  int multiprocessors_ = 0;
  // These are what one multiprocessor has room for.
  int threads_ = 0;
  int registers_ = 0;
};

}  // namespace opscope::record::cuda
