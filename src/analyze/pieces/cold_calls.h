// First calls that took far longer than the same work takes once the machine is warm.
#pragma once

#include <map>

#include "analyze/phases/timeline.h"

namespace opscope::analyze {

// A GPU loads a kernel when it is first launched, and a CPU faults a weight's pages in when it first reads them. One
// such call can outweigh all the others of a short run, and says nothing about the op's speed.
//
// A call is cold if it is a node's first, lies in one of the first steps of a phase, and takes several times as long as
// that node's later calls. A node that ran only once is held against the other nodes with the same op, shapes and
// backend, and only if it ran before all of them: a slow layer must not pass for a cold one. The call still counts,
// with the usual time, and the rest of its time is cold.
//
// Only the steps near its own are looked at, and those are within a piece's margins. The result then does not depend on
// where a run is cut, or on a window.
class ColdCalls {
 public:
  ColdCalls(const model::Trace& trace, const Timeline& timeline);

  int64_t ns_of(const model::Span& op) const;
  int64_t ns_of(const model::Split& split) const;

 private:
  void find_in_step(const model::Trace& all, const Timeline& timeline, uint32_t step);

  const model::Trace& trace_;
  std::map<uint32_t, int64_t> ns_of_op_;
};

}  // namespace opscope::analyze
