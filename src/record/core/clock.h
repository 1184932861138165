// This process's clock.
#pragma once

#include "drain/tick_clock.h"

namespace opscope::record {

using capture::Ticks;
using drain::monotonic_ns;

struct Clock {
  static Ticks now() { return of_process.now(); }

  static inline constinit drain::TickClock of_process;
};

}  // namespace opscope::record
