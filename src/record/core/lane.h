// What the recorder keeps for one thread. Lanes outlive threads: ggml may start new workers for every graph.
#pragma once

#include "record/core/clock.h"
#include "record/core/hash.h"
#include "record/core/stream.h"

namespace opscope::record {

struct alignas(64) Lane {
  Stream worker;
  Stream leader;
  Stream events;
  Stream api;
  uint32_t segment = 0;
  std::atomic<bool> taken = false;
  bool opened = false;
  std::array<uint64_t, 64> announced{};

  // True if the definition with this key must be written: this lane has not done so in its current segment.
  bool needs_definition(uint64_t key) {
    const uint64_t stamp = mix(key, segment);
    // Two places for each key, so that a pair which collides does not keep evicting each other.
    uint64_t* pair = &announced[stamp % (announced.size() / 2) * 2];
    if (pair[0] == stamp || pair[1] == stamp) return false;
    pair[1] = pair[0];
    pair[0] = stamp;
    return true;
  }
};

}  // namespace opscope::record
