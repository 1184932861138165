// Which of a piece's spans a timeline shows, be it the page's or an export's.
#pragma once

#include "analyze/pieces/selection.h"

namespace opscope::analyze {

// The outline is all that is no op or kernel: calls, graphs, splits, copies, waits and tasks.
enum class Level : uint8_t { kOutline, kOps, kKernels };

struct ShownSpan {
  const model::Span* span = nullptr;
  const model::Split* split = nullptr;  // that an op or a kernel ran in
  uint32_t parent = model::kNone;       // in the same list, if it is shown
  Level level = Level::kOutline;
  // Both are set by `Layout`.
  uint32_t lane = model::kNone;
  uint32_t depth = 0;
};

// The outline in the trace's order, and then each op with its kernels after it.
std::vector<ShownSpan> shown_spans_of(const Selection& selection);

// How much room a span takes on the page, where each thread's share of an op is drawn too.
inline size_t room_for(const ShownSpan& shown) {
  if (shown.level != Level::kOps) return 1;
  // Its row has a place for each thread even where they were not timed.
  return 1 + (shown.split->samples_threads ? shown.split->threads : shown.split->timed_threads);
}

}  // namespace opscope::analyze
