// Fixed memory that recording threads fill and the writer drains, with no lock on either side.
#pragma once

#include <array>
#include <atomic>

#include "capture/chunk_records.h"

namespace opscope::drain {

// One thread appends to a block while the writer reads what has been published.
struct alignas(64) Block {
  static constexpr size_t kCapacity = 16 * 1024 - 128;
  static constexpr unsigned kSizeBits = 16;
  static constexpr capture::Ticks kLongestLeapTicks = capture::Ticks{1} << (62 - kSizeBits);

  // The size, and above it the low bits of the stream's clock: one store publishes both.
  std::atomic<uint64_t> progress;
  std::atomic<uint64_t> serial;  // the order of claims; 0 while the fields below are not set
  std::atomic<bool> sealed;
  capture::StreamKind kind;
  uint32_t owner;  // the index of its process's slot
  uint32_t lane;
  uint32_t segment;

  alignas(64) size_t drained_bytes;
  capture::Ticks drained_ticks;

  alignas(64) std::array<uint8_t, kCapacity> bytes;

  void publish(const uint8_t* end, capture::Ticks clock) {
    progress.store(clock << kSizeBits | static_cast<uint64_t>(end - bytes.data()), std::memory_order_release);
  }
};

constexpr size_t kMaxBlocks = 2048;

// Which blocks are taken. It starts as zeroed memory.
struct BlockClaims {
  std::array<std::atomic<uint64_t>, kMaxBlocks / 64> in_use;
  std::atomic<uint64_t> latest_serial;
};

}  // namespace opscope::drain
