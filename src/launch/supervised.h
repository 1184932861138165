// Runs programs unattended, so that a time-out or Ctrl-C stops each with all that it started.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace opscope::launch {

constexpr int64_t kSecondNs = 1'000'000'000;

int64_t now_ns();

// While one exists, SIGINT, SIGTERM and SIGHUP do not end this process, but end its waits.
class StopRequests {
 public:
  StopRequests();
  ~StopRequests();
  StopRequests(const StopRequests&) = delete;
  StopRequests& operator=(const StopRequests&) = delete;

  // Returns early if a request comes, and perhaps if a child ends.
  void wait(int64_t at_most_ns);
  // Both throw StartError, with a shell's status for the signal, once a request has come.
  void sleep(int64_t duration_ns);
  void throw_if_requested();
  bool requested() const { return signal_ != 0; }
  // The signal of the request that has come, or 0. It then no longer counts as one.
  int take();

 private:
  struct System;
  std::unique_ptr<System> system_;
  int signal_ = 0;
};

struct Unattended {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  // all of it
  std::string input_path;
  std::string output_path;
  std::string error_path;
  bool shares_streams = false;  // this process's, in place of those three files
};

struct Ending {
  int status = 0;
  int killed_by = 0;
  int64_t wall_ns = 0;
  int64_t peak_resident_bytes = 0;  // of its largest process
};

// A process in a session of its own, and so with no terminal to ask a question on.
class Supervised {
 public:
  Supervised(const Unattended& child, StopRequests& requests);
  ~Supervised();
  Supervised(const Supervised&) = delete;
  Supervised& operator=(const Supervised&) = delete;

  // Nothing if it still runs after that time or, unless `past_requests`, when a request to stop comes.
  std::optional<Ending> wait(int64_t at_most_ns, bool past_requests = false);
  // Asks it to end, then kills what is left of its group.
  void stop(int64_t grace_ns = 2'000'000'000);
  // Also the id of its session.
  int64_t pid() const { return pid_; }

 private:
  // A killed process takes a while to give a GPU's memory back.
  static constexpr int64_t kDyingNs = 30 * kSecondNs;

  struct System;
  std::unique_ptr<System> system_;
  StopRequests& requests_;
  int64_t pid_ = -1;
  int64_t start_ns_ = 0;
  std::optional<Ending> ending_;
};

}  // namespace opscope::launch
