// The critical path and the devices' waits of one piece, as timelines and SQL show them.
#pragma once

#include "analyze/devices/critical_path.h"
#include "analyze/pieces/selection.h"

namespace opscope::analyze {

struct ShownPath {
  // It goes into the tensor splits whose ops were timed. Neighbours of one part and step are one stretch.
  std::vector<PathStretch> stretches;
  // For each device, what was on the path while it had no work.
  std::map<model::StringId, std::vector<PathStretch>> waits;
  bool has_several_devices = false;
};

ShownPath shown_path_of(const Selection& selection);

}  // namespace opscope::analyze
