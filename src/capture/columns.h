// Version 2 of a chunk: its records, rearranged so that they compress to about a third.
//
// From one token to the next a thread writes the same records, and only their times differ. So the times are taken out
// into a column of their own, each as the step from the one before, and what is left repeats exactly. Likewise a
// leader's entries are dealt into a column for each of their three numbers, of which only the first varies.
//
// The result is the size of the records, the sizes of the five columns, and the columns. Sizes are varints.
#pragma once

#include <vector>

#include "capture/wire.h"

namespace opscope::capture {

constexpr size_t kColumns = 5;

// Returns the rearranged records, which lie in `scratch`. They are empty if they would not fit a sixth of it, or if the
// records are not as this version writes them.
Bytes split_into_columns(Bytes records, std::span<uint8_t> scratch);

// Gives the records back byte for byte. Returns false if the columns are damaged, or hold more than `most_bytes`.
bool join_columns(Bytes packed, size_t most_bytes, std::vector<uint8_t>& records);

}  // namespace opscope::capture
