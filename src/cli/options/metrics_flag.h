// --metrics, which `run` and `attach` share.
#pragma once

#include <memory>

#include "cli/options/command.h"
#include "metrics/endpoint.h"

namespace opscope::cli {

class MetricsFlag {
 public:
  Option option();
  bool is_given() const { return !address_.empty(); }
  // Null without the option. Throws if its value is malformed or the port is taken.
  std::unique_ptr<metrics::Endpoint> listen() const;

 private:
  std::string address_;
};

}  // namespace opscope::cli
