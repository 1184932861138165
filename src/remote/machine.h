// Another machine that has no opscope: what it is, which recorder suits it, and what its roofs are.
#pragma once

#include <filesystem>

#include "device/peak.h"
#include "os/files.h"
#include "remote/shell.h"

namespace opscope::remote {

struct Address {
  flags::Words prefix;
  std::string directory;  // to run in; empty for the one where its shell starts
  std::string recorder;   // a build for it, on this machine; empty to choose one of those that are installed
};

// While one exists, Ctrl-C ends its waits, as `StopRequests` describes.
class Machine {
 public:
  // Connects. Throws if that fails, or there is no recorder for it, or it does not have the program.
  Machine(const Address& address, const std::string& program);

  const Shell& shell() const { return shell_; }
  const std::filesystem::path& recorder() const { return recorder_; }
  // The lines with which a script goes to the folder that the user has named.
  const std::string& enter_directory() const { return enter_directory_; }
  // A path there for this object alone. It needs no quoting, and libraries can be loaded from it.
  const std::string& folder() const { return folder_; }
  // Differs between machines, and when one gets another processor, more memory or fewer cores.
  const std::string& key() const { return key_; }

  // Throws if they cannot be measured at all.
  std::vector<model::Roof> measure_roofs(const device::PeakRequest& request, const device::OnFailure& on_failure) const;

 private:
  os::TemporaryDirectory scratch_;
  launch::StopRequests requests_;
  Shell shell_;
  std::string enter_directory_;
  std::filesystem::path recorder_;
  std::string folder_;
  std::string key_;
};

}  // namespace opscope::remote
