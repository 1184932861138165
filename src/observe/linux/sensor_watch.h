// Reads sensors for the processes that are at work.
#pragma once

#include "observe/linux/target.h"

namespace opscope::observe {

// It does not return. A program that has been idle for a while gets no readings, so that its GPUs can sleep.
void watch_sensors(const drain::Region& region, const launch::SendObserved& send);

}  // namespace opscope::observe
