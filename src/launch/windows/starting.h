// Starts programs, and waits for the one that has this process's console.
#pragma once

#include <functional>
#include <optional>

#include "launch/child.h"
#include "os/windows/handle.h"

namespace opscope::launch {

struct Start {
  std::vector<std::string> command;
  std::map<std::string, std::string> variables;
  bool inherits_variables = true;
  struct Streams {
    std::string input_path, output_path, error_path;  // each empty for none
  };
  std::optional<Streams> streams = {};  // in place of this process's
  DWORD creation_flags = 0;
  DWORD job_limits = 0;
};

// It is in a job of its own, and suspended until `resume`. Closing the job kills it, as the end of this process does.
struct Started {
  os::Handle job;
  os::Handle process;
  os::Handle thread;
  DWORD pid = 0;

  void resume() const { ResumeThread(thread.get()); }
  DWORD exit_status() const;
};

// Throws StartError.
Started start_suspended(const Start& start);

// Counts Ctrl-C and its like while it exists, and keeps them from ending this process.
class ConsoleRequests {
 public:
  ConsoleRequests();
  ~ConsoleRequests();
  ConsoleRequests(const ConsoleRequests&) = delete;
  ConsoleRequests& operator=(const ConsoleRequests&) = delete;

  // Is set when one comes.
  static HANDLE event();
  // The signal that the last one would be on other systems, or 0.
  static int take();
};

struct Attendance {
  std::function<void(const PROCESS_INFORMATION&)> before_start = {};
  std::function<void()> now_and_then = {};
};
capture::RunEnd run_to_end(const Child& child, const Attendance& attendance);

}  // namespace opscope::launch
