// A server that was started for one run, and that does not outlive it.
#pragma once

#include "tune/load/traffic.h"
#include "tune/run/target.h"

namespace opscope::tune {

// Why a run of a server is of no use. `id` is as in an `Execution`, or `unhealthy` or `request`.
struct ServerFailure {
  std::string id;
  std::string text;
};

// Its functions throw a ServerFailure, or a launch::StartError when opscope is interrupted.
class RunningServer {
 public:
  // The whole run has `timeout_ns`.
  RunningServer(const launch::Unattended& command, int64_t timeout_ns, launch::StopRequests& requests);

  // `api` gives all but the address. That is one on which the server's own processes listen, and never another; it is
  // `port`, unless that is 0.
  ApiClient await_health(ApiClient api, int port);
  // `purpose` names the requests in a failure, as `warm-up ` does.
  std::vector<Answer> drive(const ApiClient& api, std::vector<Question> questions, uint32_t clients, double rate,
                            std::string_view purpose = "");
  // For a server under `opscope run`, whose recording waits for this signal.
  void start_recording(const std::string& signal);
  // Leaves it time to end in good order, and to have its capture written.
  std::optional<launch::Ending> shut_down();

 private:
  bool is_out_of_time() const { return launch::now_ns() - start_ns_ > timeout_ns_; }
  void watch_for(int64_t ns, const std::string& when);

  launch::StopRequests& requests_;
  int64_t timeout_ns_;
  int64_t start_ns_ = launch::now_ns();
  // Destroyed after the process is, whose end is what releases a client that waits.
  std::optional<Traffic> traffic_;
  launch::Supervised process_;
};

}  // namespace opscope::tune
