// The process that drains the recorders of a command into its capture.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "drain/linux/capture_output.h"
#include "drain/region.h"
#include "launch/observer.h"
#include "launch/size_limit.h"

namespace opscope::launch {

struct WriterSetup {
  std::string capture_path;  // the value of `kOutputVariable`
  std::string more_settings;
  std::optional<int64_t> keep_ns;
  SizeLimit size_limit;
  Observer observer;
  std::string start_signal;
};

// It lives in a session of its own, and for as long as any process of the command does. So recording goes on if this
// process is killed, and after the command has left a server running in the background.
class WriterProcess {
 public:
  // Call it before starting any thread.
  WriterProcess(const WriterSetup& setup, drain::CaptureOutput& output);
  ~WriterProcess();
  WriterProcess(const WriterProcess&) = delete;
  WriterProcess& operator=(const WriterProcess&) = delete;

  // For `kRegionVariable`. Empty if the system would not allow it, so that each recorder must write by itself.
  const std::string& region_address() const { return region_address_; }
  // That processes without ggml have loaded so far.
  std::vector<std::string_view> loaded_frameworks() const;
  // Returns once all that has been recorded so far is in the capture, or false if the writer has been killed.
  bool finish();

 private:
  drain::Region* region_ = nullptr;
  std::string region_address_;
  pid_t pid_ = -1;
  int hold_on_region_ = -1;
  int answers_ = -1;
};

}  // namespace opscope::launch
