// The options that say how a program is recorded.
#pragma once

#include "cli/options/command.h"
#include "launch/recording.h"

namespace opscope::cli {

// These are `attach`'s too.
Option cpu_mode_option(std::string* mode);
Option max_size_option(std::string* size);
launch::SizeLimit parse_size_limit(const std::string& size);

// Where `run` notes the paths of the libraries that `bench` may load.
std::string library_notes_folder();

class RecordingFlags {
 public:
  std::vector<Option> options();
  // Those of them that limit what is kept.
  std::vector<Option> limit_options();
  Option stacks_option();
  // Throws if a value is malformed.
  void apply(launch::RecordingRequest& request) const;

 private:
  std::string cpu_mode_;
  std::string gpu_mode_;
  std::string delay_;
  std::string duration_;
  std::string keep_last_;
  std::string max_size_;
  bool step_ = false;
  bool stacks_ = false;
  bool no_stacks_ = false;
  bool no_sensors_ = false;
};

}  // namespace opscope::cli
