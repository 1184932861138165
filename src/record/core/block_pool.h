// Fixed memory that recording threads fill and the writer drains, with no lock on either side.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "capture/chunk_records.h"

namespace opscope::record {

using capture::Ticks;

// One thread appends to a block while the writer reads what has been published.
struct alignas(64) Block {
  static constexpr size_t kCapacity = 16 * 1024 - 128;
  static constexpr unsigned kSizeBits = 16;
  static constexpr Ticks kLongestLeapTicks = Ticks{1} << (62 - kSizeBits);

  // The size, and above it the low bits of the stream's clock: one store publishes both.
  std::atomic<uint64_t> progress;
  std::atomic<uint64_t> serial;  // the order of claims; 0 while the fields below are not set
  std::atomic<bool> sealed;
  capture::StreamKind kind;
  uint32_t lane;
  uint32_t segment;

  alignas(64) size_t drained_bytes;
  Ticks drained_ticks;

  alignas(64) std::array<uint8_t, kCapacity> bytes;

  void publish(const uint8_t* end, Ticks clock) {
    progress.store(clock << kSizeBits | static_cast<uint64_t>(end - bytes.data()), std::memory_order_release);
  }
};

class BlockPool {
 public:
  static constexpr size_t kMaxBlocks = 1536;

  // `blocks` is zeroed memory, and its length a multiple of 64.
  explicit BlockPool(std::span<Block> blocks) : blocks_(blocks) {}

  // Null when the writer has fallen behind. Takes the lowest free block, so that few pages are ever touched.
  Block* claim(uint32_t lane, capture::StreamKind kind, uint32_t segment, Ticks clock);

  // For the writer alone: calls `sink(piece, segment)` with what is new, each stream in order.
  template <class Sink>
  void drain(Sink&& sink) {
    for (Block* block : blocks_in_order()) {
      const bool sealed = block->sealed.load(std::memory_order_acquire);
      const capture::Piece piece = take(*block);
      if (!piece.bytes.empty()) sink(piece, block->segment);
      if (sealed) release(*block);
    }
  }

  void count_dropped() { dropped_.fetch_add(1, std::memory_order_relaxed); }
  uint64_t dropped() const { return dropped_.load(std::memory_order_relaxed); }

 private:
  std::span<Block*> blocks_in_order();
  static capture::Piece take(Block& block);
  void release(Block& block);

  std::span<Block> blocks_;
  std::array<std::atomic<uint64_t>, kMaxBlocks / 64> in_use_{};
  std::atomic<uint64_t> next_serial_ = 1;
  std::atomic<uint64_t> dropped_ = 0;
  std::array<Block*, kMaxBlocks> order_{};
};

}  // namespace opscope::record
