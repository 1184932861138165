// Runs a program as if it had been started directly: same streams, terminal, signals and status.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "capture/chunk_records.h"

namespace opscope::launch {

// What a shell exits with.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

// Thrown when the program cannot be started; `status` is what a shell would exit with.
struct StartError : base::Error {
  StartError(const std::string& message, int status) : Error(base::ErrorKind::kSystem, message), status(status) {}
  int status;
};

// Returns its path. Throws StartError unless `name` is an executable file, or one on the PATH.
std::string check_program(const std::string& name);

struct Child {
  std::vector<std::string> command;
  std::map<std::string, std::string> variables;  // set on top of this process's own
  std::string log_path;                          // if set, takes its output, and it gets no input
};

capture::RunEnd run_to_end(const Child& child);

// Ends this process as the child ended, by the same signal if need be.
[[noreturn]] void exit_like(const capture::RunEnd& end);

}  // namespace opscope::launch
