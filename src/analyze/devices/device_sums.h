// What the critical path of one piece adds up to, and what its devices waited for.
#pragma once

#include "analyze/devices/path_part.h"
#include "analyze/pieces/selection.h"

namespace opscope::analyze {

using TimeByPart = std::map<PathPart, double>;

// Of one backend in one stage, from all of its splits. A tensor split is one backend here.
struct SplitTimes {
  double in_splits_ns = 0;
  TimeByPart waited_ns;  // between its splits
};

// Of one device within like splits whose ops ran in parallel. It is yet to be scaled up from the samples.
struct ParallelTimes {
  double overlap_ns = 0;  // by which its ops' times add up to more than their union
  TimeByPart waited_ns;   // for other devices of the split
};

struct DeviceSums {
  struct OfStage {
    TimeByPart path_ns;
    std::map<model::StringId, SplitTimes> backends;
    // By the cohort, the split's backend and the device.
    std::map<std::tuple<uint32_t, model::StringId, model::StringId>, ParallelTimes> parallel;
  };

  explicit DeviceSums(const Selection& selection);

  std::map<uint32_t, OfStage> stages;
};

}  // namespace opscope::analyze
