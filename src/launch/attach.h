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
  std::string output;
  std::vector<std::string> roofs;
  std::function<void()> on_started;
};

// Returns the capture's path once the process is as it was. Throws std::runtime_error with the cause and the next step.
std::string attach(const AttachRequest& request);

}  // namespace opscope::launch
