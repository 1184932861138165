// What a user asks `tune` for.
#pragma once

#include "tune/run/runner.h"

namespace opscope::tune {

struct TuneRequest {
  flags::Launch launch;
  flags::GateSpec gate;  // its output check applies to every candidate
  flags::Words tries;    // empty to have a list proposed
  std::string objective;
  double budget_seconds = 0;
  RunSettings settings;
  bool compares_text = false;
  bool restarts = false;
  bool predicts = true;
  std::vector<model::Roof> roofs;  // of this machine
  std::function<void(const std::string&)> tell;
};

// Fills in the objective, the output check and the benchmark that suit the program, such as `decode` for llama-bench.
// Throws if the options contradict each other.
TuneRequest with_defaults(TuneRequest request, const flags::Registry& registry);

}  // namespace opscope::tune
