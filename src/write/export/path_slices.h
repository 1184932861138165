// The critical path through several devices, and their waits, as slices that flows connect.
#pragma once

#include "analyze/devices/shown_path.h"
#include "write/export/slices.h"

namespace opscope::write {

class PathLanes {
 public:
  // New lanes are numbered from `first_lane` on, and flows from `next_flow`, which is moved on.
  Slices slice(const analyze::Selection& selection, uint32_t first_lane, uint64_t& next_flow);

 private:
  std::map<std::pair<uint32_t, std::string>, uint32_t> lanes_;  // by process and name
  std::map<uint32_t, int64_t> ends_ns_;                         // of each lane's latest slice
};

}  // namespace opscope::write
