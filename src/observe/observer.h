// Watches recorded processes from outside: it samples their call stacks, and reads the sensors of their GPUs.
#pragma once

#include <string>

#include "launch/observer.h"

namespace opscope::observe {

struct Settings {
  launch::Stacks stacks = launch::Stacks::kSparse;
  bool reads_sensors = true;
  std::string library_notes;  // the folder of library_notes.h
};

// Why no call stacks can be sampled here, and what to change, in whole sentences. Empty if they can.
std::string obstacle_to_stacks();

// On other systems than Linux it does nothing.
launch::Observer make_observer(const Settings& settings);

}  // namespace opscope::observe
