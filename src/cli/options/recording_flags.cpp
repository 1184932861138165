#include "cli/options/recording_flags.h"

#include "base/error.h"
#include "capture/settings.h"
#include "cli/options/values.h"

namespace opscope::cli {

std::vector<Option> RecordingFlags::options() {
  return {
      {"--gpu",
       "MODE",
       "Time GPU ops on as many graphs as 0.1% of the time allows, on every graph, each kernel alone, or not at all",
       &gpu_mode_,
       {"sampled", "every", "exact", "off"}},
      {"--step", "", "On a backend with no collector, run some graphs a node at a time to time their ops", &step_},
      {"--delay", "TIME", "Begin to record this long after the start, such as 30s or 2m", &delay_},
      {"--duration", "TIME", "Record for this long; the program then runs on", &duration_},
      {"--keep-last", "TIME", "Keep only about this much of the newest part of a long run", &keep_last_},
  };
}

void RecordingFlags::apply(launch::RecordingRequest& request) const {
  auto& variables = request.child.variables;
  if (!gpu_mode_.empty()) variables[capture::kGpuModeVariable] = gpu_mode_;
  const auto positive_ns = [](std::string_view option, const std::string& text) {
    const int64_t ns = parse_time_ns(option, text);
    if (ns <= 0) throw base::usage_error(std::string(option) + " must be more than 0");
    return ns;
  };
  if (!delay_.empty()) request.delay_ns = parse_time_ns("--delay", delay_);
  if (!duration_.empty()) request.duration_ns = positive_ns("--duration", duration_);
  if (!keep_last_.empty()) request.keep_ns = positive_ns("--keep-last", keep_last_);
  if (step_) variables[capture::kStepVariable] = "1";
}

}  // namespace opscope::cli
