#include "record/core/block_pool.h"

#include <bit>

namespace opscope::record {

Block* BlockPool::claim(uint32_t lane, capture::StreamKind kind, uint32_t segment, Ticks clock) {
  for (size_t word = 0; word < blocks_.size() / 64; ++word) {
    std::atomic<uint64_t>& in_use = claims_.in_use[word];
    uint64_t bits = in_use.load(std::memory_order_relaxed);
    while (~bits != 0) {
      const int bit = std::countr_one(bits);
      if (!in_use.compare_exchange_weak(bits, bits | uint64_t{1} << bit, std::memory_order_acquire)) continue;
      Block& block = blocks_[word * 64 + static_cast<size_t>(bit)];
      block.kind = kind;
      block.owner = owner_;
      block.lane = lane;
      block.segment = segment;
      block.drained_bytes = 0;
      block.drained_ticks = clock;
      block.sealed.store(false, std::memory_order_relaxed);
      block.publish(block.bytes.data(), clock);
      block.serial.store(claims_.latest_serial.fetch_add(1, std::memory_order_acq_rel) + 1, std::memory_order_release);
      return &block;
    }
  }
  return nullptr;
}

}  // namespace opscope::record
