// `--q4-routes`: computes 4-bit matrix products as a phone GPU would, and tries each by every route.
#pragma once

#include "capture/experiment_records.h"
#include "experiment/clean_copy.h"

namespace opscope::experiment {

class Routes {
 public:
  Routes();

  // Sees every node. Returns whether it has computed this one.
  bool compute(const Node& node);

 private:
  void choose(capture::RouteTrial& trial) const;
  void take(const Node& node, bool depends_on_overflow);

  std::vector<std::string> chunked_;
  std::vector<std::string> single_;
  bool is_automatic_;
  uint32_t chunk_iterations_ = 32;
  CleanCopy clean_;
};

}  // namespace opscope::experiment
