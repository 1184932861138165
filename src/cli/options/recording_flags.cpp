#include "cli/options/recording_flags.h"

#include "base/error.h"
#include "capture/settings.h"
#include "cli/options/roofs.h"
#include "cli/options/values.h"
#include "library/earlier_totals.h"
#include "observe/observer.h"
#include "os/process.h"

namespace opscope::cli {

Option cpu_mode_option(std::string* mode) {
  return {"--cpu",
          "MODE",
          "Keep the op and thread times of a sample of the CPU's graphs, or of every graph",
          mode,
          {"sampled", "every"}};
}

Option max_size_option(std::string* size) {
  return {"--max-size", "SIZE", "Past this much disk, 50GB by default, keep only the totals of the oldest part", size};
}

launch::SizeLimit parse_size_limit(const std::string& size) {
  constexpr int64_t kLeastBytes = 1'000'000;
  const int64_t bytes = size.empty() ? launch::kDefaultSizeLimitBytes : parse_bytes("--max-size", size);
  if (bytes < kLeastBytes) throw base::usage_error("--max-size must be at least 1MB");
  return {bytes, library::add_earlier_totals};
}

std::string library_notes_folder() { return std::filesystem::absolute(cache_folder() / "libraries").string(); }

Option RecordingFlags::stacks_option() {
  return {"--stacks", "", "Sample the call stacks of all threads often, with source lines and hardware counters",
          &stacks_};
}

std::vector<Option> RecordingFlags::options() {
  std::vector<Option> options = {
      cpu_mode_option(&cpu_mode_),
      {"--gpu",
       "MODE",
       "Time GPU ops on a sample of the graphs, on every graph, each kernel alone, or not at all",
       &gpu_mode_,
       {"sampled", "every", "exact", "off"}},
      {"--step", "", "On a backend with no collector, run some graphs a node at a time to time their ops", &step_},
      stacks_option(),
      {"--no-stacks", "", "Take no samples of call stacks; by default a few are taken", &no_stacks_},
      {"--no-sensors", "", "Do not read the power, clocks and temperature of GPUs and processors", &no_sensors_},
  };
  std::ranges::move(limit_options(), std::back_inserter(options));
  return options;
}

std::vector<Option> RecordingFlags::limit_options() {
  return {
      {"--delay", "TIME", "Begin to record this long after the start, such as 30s or 2m", &delay_},
      {"--duration", "TIME", "Record for this long; the program then runs on", &duration_},
      {"--keep-last", "TIME", "Keep only about this much of the newest part of a long run", &keep_last_},
      max_size_option(&max_size_),
  };
}

void RecordingFlags::apply(launch::RecordingRequest& request) const {
  auto& variables = request.child.variables;
  if (!cpu_mode_.empty()) variables[capture::kCpuModeVariable] = cpu_mode_;
  if (!gpu_mode_.empty()) variables[capture::kGpuModeVariable] = gpu_mode_;
  const auto positive_ns = [](std::string_view option, const std::string& text) {
    const int64_t ns = parse_time_ns(option, text);
    if (ns <= 0) throw base::usage_error(std::string(option) + " must be more than 0");
    return ns;
  };
  if (!delay_.empty()) request.delay_ns = parse_time_ns("--delay", delay_);
  if (!duration_.empty()) request.duration_ns = positive_ns("--duration", duration_);
  if (!keep_last_.empty()) request.keep_ns = positive_ns("--keep-last", keep_last_);
  if (!keep_last_.empty() && !max_size_.empty())
    throw base::usage_error("--keep-last and --max-size both limit the capture; give one of them");
  request.size_limit = parse_size_limit(max_size_);
  if (step_) variables[capture::kStepVariable] = "1";

  if (stacks_ && no_stacks_) throw base::usage_error("give either --stacks or --no-stacks");
  if (stacks_ && cpu_mode_.empty()) variables[capture::kCpuModeVariable] = capture::kEveryOpMode;
  using launch::Stacks;
  request.observer = observe::make_observer({stacks_      ? Stacks::kDense
                                             : no_stacks_ ? Stacks::kOff
                                                          : Stacks::kSparse,
                                             !no_sensors_, library_notes_folder()});
  if (const char* signal = std::getenv(capture::kStartSignalVariable)) request.start_signal = signal;
  os::unset_variable(capture::kStartSignalVariable);
}

}  // namespace opscope::cli
