// What the recorder keeps for one thread. Lanes outlive threads: ggml may start new workers for every graph.
#pragma once

#include <algorithm>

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
  // The keys of recent definitions, with a cache line of places for each. A program with eight GPUs asks about some 25
  // before every token, and any that kept evicting each other would be written every time.
  alignas(64) std::array<std::array<uint64_t, 8>, 16> announced{};

  // True if the definition with this key must be written: this lane has not done so in its current segment.
  bool needs_definition(uint64_t key) {
    const uint64_t stamp = mix(key, segment);
    auto& places = announced[stamp % announced.size()];
    if (std::ranges::find(places, stamp) != places.end()) return false;
    std::shift_right(places.begin(), places.end(), 1);
    places[0] = stamp;
    return true;
  }
};

}  // namespace opscope::record
