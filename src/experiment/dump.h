// `--dump`: writes the results of chosen nodes to files.
#pragma once

#include <filesystem>

#include "experiment/node.h"

namespace opscope::experiment {

class Dump {
 public:
  explicit Dump(const std::string& selector);

  void after(const Node& node);

 private:
  bool selects(const Node& node) const;

  std::vector<std::string> patterns_;
  std::filesystem::path folder_;
  std::string format_;
  uint32_t files_ = 0;
  uint64_t bytes_ = 0;
  bool has_stopped_ = false;
};

}  // namespace opscope::experiment
