// Records a command for a comparison, with its output out of sight.
#pragma once

#include "launch/recording.h"

namespace opscope::cli {

// Returns the capture's path. Throws if the command fails, with `title` and the end of its output.
std::string record_quietly(const launch::Child& child, const std::string& path, const std::string& title);

}  // namespace opscope::cli
