// The launches of one split, each with the op that made it.
#pragma once

#include <vector>

#include "record/core/lane.h"
#include "record/device/gpu.h"

namespace opscope::record::device {

struct Launch {
  GpuFunction function = nullptr;
  const char* name = nullptr;  // in place of a function, for a copy or a fill
  capture::Dimensions grid{};
  capture::Dimensions block{};
  uint32_t dynamic_shared_bytes = 0;
  uint32_t node = 0;
  uint32_t stream = 0;         // among its split's
  uint32_t after_barrier = 0;  // not a bool, because launches are hashed as words
};

// Names one run of one split, in the process's records. Never 0.
uint64_t new_ticket();

class LaunchPlan {
 public:
  // Keeps its memory, so that a run soon stops allocating.
  void clear();
  void add(const Launch& launch);
  // Sets `after_barrier` of the first launch.
  void open_with_barrier();
  void append(const LaunchPlan& other);

  // Defines the plan in the lane's segment if need be, and returns its id.
  uint64_t announce(Lane& lane, KernelCatalogue& catalogue) const;

 private:
  std::vector<Launch> launches_;
  uint64_t hash_ = 0;
};

}  // namespace opscope::record::device
