#include "cli/recording_flags.h"

#include "capture/settings.h"

namespace opscope::cli {

std::vector<Option> RecordingFlags::options() {
  return {
      {"--gpu",
       "MODE",
       "Time GPU ops on as many graphs as 1% allows, on every graph, each kernel alone, or not at all",
       &gpu_mode_,
       {"sampled", "every", "exact", "off"}},
      {"--step", "", "On a backend with no collector, run some graphs a node at a time to time their ops", &step_},
  };
}

void RecordingFlags::apply(launch::RecordingRequest& request) const {
  auto& variables = request.child.variables;
  if (!gpu_mode_.empty()) variables[capture::kGpuModeVariable] = gpu_mode_;
  if (step_) variables[capture::kStepVariable] = "1";
}

}  // namespace opscope::cli
