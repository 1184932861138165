// The chain of work that decides how long a step takes.
//
// It is found backwards from the end. While the host works, the host is on the path. Where it has been waiting, the
// path goes to the work that ended the wait. From work on a device it goes to whatever came last of three things: the
// work before it on its queue, the work that gave it its input, and the host's launch of it. Queued work may run on
// into the next step, so each thread has one path through all of its steps, which is then cut at their borders.
#pragma once

#include "analyze/devices/path_part.h"
#include "analyze/phases/timeline.h"

namespace opscope::analyze {

struct PathStretch {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  PathPart part;
  const model::Span* work = nullptr;  // the split, op or copy, if it is one
  uint32_t step = model::kNone;

  int64_t duration_ns() const { return end_ns - start_ns; }
};

// Of whole splits. The stretches of each step are in order, and cover it without a gap. Empty if no device worked.
std::vector<PathStretch> critical_path_of(const model::Trace& trace, const Timeline& timeline);

// Through the ops of a split that has parallel ones. The stretches are in order, and cover the split without a gap.
std::vector<PathStretch> path_within(const model::Trace& trace, const model::Split& split);

}  // namespace opscope::analyze
