// The process that drains the recorders of a command into its capture.
#pragma once

#include <string>

#include "drain/region.h"
#include "os/windows/handle.h"

namespace opscope::launch {

// It is opscope.exe once more, with no console, and lives for as long as any process of the command does. So recording
// goes on after the command has left a server running in the background.
class WriterProcess {
 public:
  // Throws if it cannot be started.
  WriterProcess(const std::string& capture_path, const std::string& more_settings, const std::string& start_signal);
  ~WriterProcess() { finish(); }
  WriterProcess(const WriterProcess&) = delete;
  WriterProcess& operator=(const WriterProcess&) = delete;

  // For `kRegionVariable`.
  const std::string& region_name() const { return region_name_; }
  const drain::Region& region() const { return *region_; }
  // The writer stays while any process has a copy of this.
  HANDLE use_of_region() const { return use_of_region_.get(); }
  // Returns once all that has been recorded so far is in the capture, or false if the writer has been killed.
  bool finish();

 private:
  std::string region_name_;
  drain::Region* region_;
  os::Handle use_of_region_;
  os::Handle process_;
};

}  // namespace opscope::launch
