// A recorded process's side of the blocks.
#pragma once

#include <span>

#include "drain/blocks.h"

namespace opscope::record {

using capture::Ticks;
using drain::Block;

class BlockPool {
 public:
  // The length of `blocks` is a multiple of 64.
  BlockPool(drain::BlockClaims& claims, std::span<Block> blocks, uint32_t owner, std::atomic<uint64_t>& dropped)
      : claims_(claims), blocks_(blocks), owner_(owner), dropped_(dropped) {}

  // Null when the writer has fallen behind. Takes the lowest free block, so that few pages are ever touched.
  Block* claim(uint32_t lane, capture::StreamKind kind, uint32_t segment, Ticks clock);

  void count_dropped() { dropped_.fetch_add(1, std::memory_order_relaxed); }

 private:
  drain::BlockClaims& claims_;
  std::span<Block> blocks_;
  uint32_t owner_;
  std::atomic<uint64_t>& dropped_;
};

}  // namespace opscope::record
