// The options that say how a program is recorded.
#pragma once

#include "cli/options/command.h"
#include "launch/recording.h"

namespace opscope::cli {

class RecordingFlags {
 public:
  std::vector<Option> options();
  // Throws if a value is malformed.
  void apply(launch::RecordingRequest& request) const;

 private:
  std::string gpu_mode_;
  std::string delay_;
  std::string duration_;
  std::string keep_last_;
  bool step_ = false;
};

}  // namespace opscope::cli
