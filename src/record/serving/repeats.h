// Tells whether a prompt repeats what the program has computed before.
#pragma once

#include "capture/event_records.h"

namespace opscope::record::serving {

// Takes one sequence's tokens of one batch, in order.
//
// Each token is looked up, together with the seven before it, in a table of hashes of about the last 200,000 tokens.
// It is looked up twice: once with its position, and once without. The table is in the process's private memory, and
// only the two counts leave it.
class RepeatCounter {
 public:
  RepeatCounter(uint64_t context, capture::BatchSequence& part);

  void add(int32_t token);
  // Sets the part's counts. Not before its `outputs` are known.
  void finish();

  struct Memory;
  struct Sequence;

 private:
  bool was_seen(uint64_t hash);

  capture::BatchSequence& part_;
  uint64_t context_;
  Memory* memory_;
  Sequence* sequence_ = nullptr;
  int32_t added_ = 0;
  int32_t repeated_ = 0;
  int32_t unchanged_ = 0;
  bool has_changed_ = false;
};

}  // namespace opscope::record::serving
