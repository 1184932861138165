// Records a process that is already running.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>

#include "launch/recording.h"

namespace opscope::launch {

struct AttachRequest {
  pid_t pid = 0;
  std::optional<int64_t> duration_ns;  // else until this process is interrupted
  bool steps = false;
  os::Destination output;  // with an empty path for a new name
  std::vector<std::string> roofs;
  std::function<void(const std::string& path)> on_started;
  std::function<bool()> goes_on;  // is asked many times a second, if it is set
  bool times_every_cpu_graph = false;
  SizeLimit size_limit = {};
  // The process loads and starts the recorder itself, before `on_started` returns. That needs no ptrace.
  bool starts_itself = false;
};

struct Attached {
  std::string path;  // of the capture
  bool process_is_gone = false;
  std::string warning;  // why the recording was cut short
};

// Returns once the process is as it was. Throws an error with the cause and the next step.
Attached attach(const AttachRequest& request);

// The capture that this process, or the program that it runs, is being recorded into by `run` or the preloaded
// recorder.
std::optional<std::string> capture_of(pid_t pid);

// The words of its command and the files that it has mapped, none of which an output may replace.
std::vector<std::string> files_in_use_by(pid_t pid);

}  // namespace opscope::launch
