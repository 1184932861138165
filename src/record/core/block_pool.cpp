#include "record/core/block_pool.h"

#include <algorithm>
#include <bit>

namespace opscope::record {

Block* BlockPool::claim(uint32_t lane, capture::StreamKind kind, uint32_t segment, Ticks clock) {
  for (size_t word = 0; word < blocks_.size() / 64; ++word) {
    uint64_t bits = in_use_[word].load(std::memory_order_relaxed);
    while (~bits != 0) {
      const int bit = std::countr_one(bits);
      if (!in_use_[word].compare_exchange_weak(bits, bits | uint64_t{1} << bit, std::memory_order_acquire)) continue;
      Block& block = blocks_[word * 64 + static_cast<size_t>(bit)];
      block.kind = kind;
      block.lane = lane;
      block.segment = segment;
      block.drained_bytes = 0;
      block.drained_ticks = clock;
      block.sealed.store(false, std::memory_order_relaxed);
      block.publish(block.bytes.data(), clock);
      block.serial.store(next_serial_.fetch_add(1, std::memory_order_acq_rel), std::memory_order_release);
      return &block;
    }
  }
  return nullptr;
}

std::span<Block*> BlockPool::blocks_in_order() {
  // A block claimed during the scan waits for the next one, since the scan may have passed its predecessor.
  const uint64_t limit = next_serial_.load(std::memory_order_acquire);
  size_t count = 0;
  for (size_t word = 0; word < blocks_.size() / 64; ++word) {
    for (uint64_t bits = in_use_[word].load(std::memory_order_relaxed); bits != 0; bits &= bits - 1) {
      Block& block = blocks_[word * 64 + static_cast<size_t>(std::countr_zero(bits))];
      const uint64_t serial = block.serial.load(std::memory_order_acquire);
      if (serial != 0 && serial < limit) order_[count++] = &block;
    }
  }
  const std::span<Block*> found(order_.data(), count);
  std::ranges::sort(found, {}, [](const Block* block) { return block->serial.load(std::memory_order_relaxed); });
  return found;
}

capture::Piece BlockPool::take(Block& block) {
  const uint64_t progress = block.progress.load(std::memory_order_acquire);
  const size_t size = progress & ((uint64_t{1} << Block::kSizeBits) - 1);
  const capture::Piece piece{block.lane,
                             block.kind,
                             block.drained_ticks,
                             {block.bytes.data() + block.drained_bytes, size - block.drained_bytes}};
  block.drained_bytes = size;
  // Only the clock's low bits were published, and the difference of those is exact.
  block.drained_ticks += (progress - (block.drained_ticks << Block::kSizeBits)) >> Block::kSizeBits;
  return piece;
}

void BlockPool::release(Block& block) {
  block.serial.store(0, std::memory_order_relaxed);
  const auto index = static_cast<size_t>(&block - blocks_.data());
  in_use_[index / 64].fetch_and(~(uint64_t{1} << index % 64), std::memory_order_release);
}

}  // namespace opscope::record
