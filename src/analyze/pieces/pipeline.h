// Works through the pieces of a run on several cores, with results that do not depend on how many there are.
#pragma once

#include "analyze/pieces/selection.h"
#include "model/source.h"

namespace opscope::analyze {

enum class Decoding : uint8_t { kNone, kSpans, kSpansAndOps };

struct PieceWork {
  // How much of the piece with this number is needed.
  std::function<Decoding(size_t number)> decoding;
  // Is called for several pieces at once. What it returns is then called for one at a time, in the order of the run.
  std::function<std::function<void()>(const Selection& selection, size_t number)> start;
  // Each thread holds a piece in memory. With more than four, they only wait at the stations that pieces pass in order.
  size_t most_threads = 4;
};

// Each thread takes a piece through five stations: finding it, decoding it, building its timeline, starting the work
// and finishing it. The first, third and last carry state from piece to piece, so pieces pass those in order.
// It throws the first error that any station has.
// It returns the last piece's `after_window`.
model::PieceReader work_through(const model::Source& source, const Filter& filter, TimelineBuilder& timelines,
                                const PieceWork& work);

}  // namespace opscope::analyze
