// The options that say what a prediction changes.
#pragma once

#include "analyze/predict/change.h"
#include "cli/options/command.h"

namespace opscope::cli {

class ChangeFlags {
 public:
  std::vector<Option> options();
  // Throws if a value is malformed.
  analyze::Change parse() const;

 private:
  std::vector<std::string> weights_;
  std::string key_type_;
  std::string value_type_;
  std::string depth_;
  std::string slots_;
  std::string microbatch_;
  std::string draft_;
  std::string gpu_layers_;
  std::string cpu_expert_layers_;
  std::string shares_;
  std::string device_;
};

}  // namespace opscope::cli
