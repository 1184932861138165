// What the operating system gave a stage's process while the stage ran.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// Differences between two readings, so `time_ns` is a duration. All are 0 where there are no readings.
model::Usage usage_during(const Profile& profile, const Stage& stage);

// Whether other programs used more of the cores than the stage's threads left free. Nothing if that was not recorded.
std::optional<bool> has_rivals(const Profile& profile, const Stage& stage);

struct CoreShortage {
  uint32_t threads = 1;
  double share_received = 1;  // of the CPU time that the threads of CPU splits would have had on cores of their own
  int64_t preemptions = 0;

  // Threads meet after each op, so a graph advances only while all of them run.
  double share_advancing() const;
};

// Nothing unless other programs took a clear share of the threads' time.
std::optional<CoreShortage> core_shortage_of(const Profile& profile, const Stage& stage);

// Whether other programs took a core from the stage, as far as the capture tells.
bool was_crowded_out(const Profile& profile, const Stage& stage);

}  // namespace opscope::analyze
