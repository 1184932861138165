// Sums up the part of a capture that is about to be dropped.
#pragma once

#include "capture/chunk.h"

namespace opscope::library {

// Adds what the capture `before` holds beyond the capture `after`, its own earlier totals included.
void add_earlier_totals(capture::Bytes before, capture::Bytes after, capture::ChunkBuilder& chunk);

}  // namespace opscope::library
