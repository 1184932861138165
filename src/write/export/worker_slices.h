// A lane for each thread of a CPU's team, with the time for which it worked in each op.
#pragma once

#include "write/export/slices.h"

namespace opscope::write {

class WorkerLanes {
 public:
  // Pieces come in order. New lanes are numbered from `first_new_lane`.
  Slices slice(const analyze::Selection& selection, uint32_t first_new_lane);

 private:
  std::map<std::tuple<uint32_t, std::string, uint32_t>, uint32_t> lanes_;  // by process, leader and ggml's number
};

}  // namespace opscope::write
