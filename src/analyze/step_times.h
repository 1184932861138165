// Op times step by step, for analyses of how a run changes as it goes.
#pragma once

#include <functional>

#include "analyze/profile.h"

namespace opscope::analyze {

struct StepTimes {
  std::vector<std::string> names;
  // Nanoseconds per token under each name, by step. Steps with a split whose ops were not timed are left out.
  std::map<uint32_t, std::vector<double>> of_step;
};

// Totals for which `name_of` is empty are left out.
StepTimes step_times_of(const Profile& profile, const std::function<std::string(const OpTotal&)>& name_of);

}  // namespace opscope::analyze
