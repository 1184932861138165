// The writer's side of the blocks.
#pragma once

#include <span>
#include <vector>

#include "drain/blocks.h"

namespace opscope::drain {

class BlockReader {
 public:
  // The length of `blocks` is a multiple of 64.
  BlockReader(BlockClaims& claims, std::span<Block> blocks);

  // Calls `sink(piece, segment)` with what is new in this owner's blocks, each stream in order.
  template <class Sink>
  void drain(uint32_t owner, Sink&& sink) {
    for (Block* block : blocks_in_order(owner)) {
      const bool sealed = block->sealed.load(std::memory_order_acquire);
      const capture::Piece piece = take(*block);
      if (!piece.bytes.empty()) sink(piece, block->segment);
      if (sealed) release(*block);
    }
  }

  // For a process that is gone, and so will never seal its last blocks.
  void release_all_of(uint32_t owner);

 private:
  std::span<Block*> blocks_in_order(uint32_t owner);
  static capture::Piece take(Block& block);
  void release(Block& block);

  BlockClaims& claims_;
  std::span<Block> blocks_;
  std::vector<Block*> order_;
};

}  // namespace opscope::drain
