// The options of `run` that ask for an experiment.
#pragma once

#include "cli/options/command.h"
#include "launch/recording.h"
#include "os/files.h"

namespace opscope::cli {

class ExperimentFlags {
 public:
  std::vector<Option> options();
  // Throws if a value, a bundle or a folder will not do.
  void apply(launch::RecordingRequest& request);
  // Those of the Adreno fork's variables that the chosen experiments obey.
  std::vector<std::string> variable_prefixes() const;
  // Whether the capture will hold tensors' values.
  bool measures_values() const { return numerics_ || !dump_.empty() || routes_; }
  void tell_what_is_revealed() const;
  // Removes temporary files, and a bundle that has no manifest, which would stand in the next run's way.
  void clean_up();

 private:
  bool numerics_ = false;
  std::vector<std::string> dump_;
  std::string dump_folder_;
  std::string dump_format_;
  bool routes_ = false;
  std::string kernels_;
  std::string bundle_;
  bool bundle_folder_was_there_ = false;
  std::string replay_;
  std::optional<os::TemporaryDirectory> converted_texts_;
  bool check_replay_ = false;
};

}  // namespace opscope::cli
