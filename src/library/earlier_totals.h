// Sums up the part of a capture that is about to be dropped.
#pragma once

#include "capture/chunk.h"

namespace opscope::library {

// Adds an EarlierTotal record for each total of the capture, those from its own earlier part included.
void add_earlier_totals(capture::Bytes capture, capture::ChunkBuilder& chunk);

}  // namespace opscope::library
