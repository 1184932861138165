// Numbers the sequences of a program whose batches show only as a graph's inputs.
#pragma once

#include <array>
#include <cstdint>

namespace opscope::record::serving {

// A token goes on with the sequence whose latest token it can attend to. Positions alone would not do: two sequences
// may have the same, and a context shift changes them. So a sequence is known by the row of the KV cache that it wrote
// last. Numbers are never used twice. All zeros are a tracker that knows no sequence.
class SequenceTracker {
 public:
  struct Sequence {
    uint64_t cache;  // 0 if the entry is free
    int64_t last_row;
    int32_t number;
    int32_t next_position;
    uint64_t last_use;
  };

  // A sequence whose last row is given to another token is over.
  void forget_row(uint64_t cache, int64_t row) {
    for (size_t i = 0; i < used_; ++i) {
      if (sequences_[i].last_row == row && sequences_[i].cache == cache) sequences_[i].cache = 0;
    }
  }

  // The sequence whose last row `sees` accepts, or else a new one that starts at `position`.
  template <class Sees>
  Sequence& find(uint64_t cache, int32_t position, Sees sees) {
    Sequence* spare = nullptr;
    const auto age_of = [](const Sequence& it) { return it.cache == 0 ? 0 : it.last_use; };
    for (size_t i = 0; i < used_; ++i) {
      Sequence& known = sequences_[i];
      if (known.cache == cache && sees(known.last_row)) return use(known);
      if (!spare || age_of(known) < age_of(*spare)) spare = &known;
    }
    if (!spare || (spare->cache != 0 && used_ < sequences_.size())) spare = &sequences_[used_++];
    return use(*spare = {cache, -1, static_cast<int32_t>(numbered_++ & INT32_MAX), position, 0});
  }

 private:
  Sequence& use(Sequence& sequence) {
    sequence.last_use = ++uses_;
    return sequence;
  }

  std::array<Sequence, 256> sequences_;
  size_t used_;
  uint32_t numbered_;
  uint64_t uses_;
};

}  // namespace opscope::record::serving
