// Watches recorded processes from outside: it samples their call stacks, and reads the sensors of their GPUs.
#pragma once

#include <string>

#include "launch/observer.h"

namespace opscope::observe {

enum class Stacks : uint8_t {
  kOff,
  kSparse,  // of the threads that compute graphs, at a rate that fits the recorder's budget
  kDense,   // of all threads, with source lines and hardware counters
};

struct Settings {
  Stacks stacks = Stacks::kSparse;
  bool reads_sensors = true;
  std::string library_notes;  // the folder of library_notes.h
};

// On other systems than Linux it does nothing.
launch::Observer make_observer(const Settings& settings);

}  // namespace opscope::observe
