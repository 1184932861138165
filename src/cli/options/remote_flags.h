// The options of `run` that record on another machine.
#pragma once

#include <memory>

#include "cli/options/command.h"
#include "cli/options/roofs.h"
#include "launch/recording.h"
#include "remote/machine.h"

namespace opscope::cli {

// `gate` and `tune` have these two as well.
Option prefix_option(std::string* prefix);
Option directory_option(std::string* directory);

class RemoteFlags {
 public:
  std::vector<Option> options();
  bool is_given() const { return !prefix_.empty(); }
  // Throws if an option that was typed needs --prefix and there is none, or does not work with it.
  void check(const std::vector<std::string>& typed_options, const std::vector<Option>& local_only) const;
  std::unique_ptr<remote::Machine> connect(const std::string& program) const;

 private:
  std::string prefix_;
  std::string directory_;
  std::string recorder_;
};

// Valid while the machine is.
RoofSite roof_site_of(const remote::Machine& machine);

}  // namespace opscope::cli
