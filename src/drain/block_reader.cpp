#include "drain/block_reader.h"

#include <algorithm>
#include <bit>

namespace opscope::drain {

BlockReader::BlockReader(BlockClaims& claims, std::span<Block> blocks) : claims_(claims), blocks_(blocks) {
  order_.reserve(blocks.size());
}

void BlockReader::release_all_of(uint32_t owner) {
  for (Block* block : blocks_in_order(owner)) release(*block);
}

std::span<Block*> BlockReader::blocks_in_order(uint32_t owner) {
  // A block claimed during the scan waits for the next one, since the scan may have passed its predecessor.
  const uint64_t latest = claims_.latest_serial.load(std::memory_order_acquire);
  order_.clear();
  for (size_t word = 0; word < blocks_.size() / 64; ++word) {
    for (uint64_t bits = claims_.in_use[word].load(std::memory_order_relaxed); bits != 0; bits &= bits - 1) {
      Block& block = blocks_[word * 64 + static_cast<size_t>(std::countr_zero(bits))];
      const uint64_t serial = block.serial.load(std::memory_order_acquire);
      if (serial != 0 && serial <= latest && block.owner == owner) order_.push_back(&block);
    }
  }
  std::ranges::sort(order_, {}, [](const Block* block) { return block->serial.load(std::memory_order_relaxed); });
  return order_;
}

capture::Piece BlockReader::take(Block& block) {
  const uint64_t progress = block.progress.load(std::memory_order_acquire);
  // A host with a stray pointer can write anything here.
  const size_t size = std::min(progress & ((uint64_t{1} << Block::kSizeBits) - 1), uint64_t{Block::kCapacity});
  const size_t drained = std::min(block.drained_bytes, size);
  const capture::Piece piece{
      block.lane, block.kind, block.drained_ticks, {block.bytes.data() + drained, size - drained}};
  block.drained_bytes = size;
  // Only the clock's low bits were published, and the difference of those is exact.
  block.drained_ticks += (progress - (block.drained_ticks << Block::kSizeBits)) >> Block::kSizeBits;
  return piece;
}

void BlockReader::release(Block& block) {
  block.serial.store(0, std::memory_order_relaxed);
  const auto index = static_cast<size_t>(&block - blocks_.data());
  claims_.in_use[index / 64].fetch_and(~(uint64_t{1} << index % 64), std::memory_order_release);
}

}  // namespace opscope::drain
