#include "tune/load/running_server.h"

#include <fmt/format.h>

#include "os/files.h"
#include "os/process.h"
#include "table/units.h"

namespace opscope::tune {
namespace {

constexpr int64_t kPollingNs = 20'000'000;
// A request fails a moment before the death of its server shows.
constexpr int64_t kDeathShowsNs = 500'000'000;
constexpr int64_t kShutDownNs = 20 * kSecondNs;

}  // namespace

RunningServer::RunningServer(const launch::Unattended& command, int64_t timeout_ns, launch::StopRequests& requests)
    : requests_(requests), timeout_ns_(timeout_ns), process_(command, requests) {
  os::survive_closed_pipes();
}

void RunningServer::watch_for(int64_t ns, const std::string& when) {
  const std::optional<launch::Ending> ending = process_.wait(ns);
  if (traffic_ && (ending || requests_.requested())) traffic_->stop_sending();
  requests_.throw_if_requested();
  if (!ending) return;
  Execution execution;
  set_ending(execution, ending, timeout_ns_);
  if (execution.failure_id.empty()) throw ServerFailure{"died", "it ended with status 0 " + when};
  throw ServerFailure{execution.failure_id, execution.failure + " " + when};
}

ApiClient RunningServer::await_health(ApiClient api, int port) {
  // A client gives up only after the run has.
  api.patience_ns = std::min(timeout_ns_, INT64_MAX / 2) + kShutDownNs;
  std::string reason =
      port == 0 ? "it did not listen on a loopback address" : fmt::format("it did not listen on port {}", port);
  do {
    watch_for(kPollingNs, "before it was healthy");
    for (const os::LoopbackAddress& address : os::listeners_of_session(process_.pid(), port)) {
      if (port != 0 && address.port != port) continue;
      api.address = address;
      if ((reason = api.why_unhealthy()).empty()) return api;
    }
  } while (!is_out_of_time());
  throw ServerFailure{"unhealthy", fmt::format("it was not healthy after {}, and was stopped: {}",
                                               table::format_time(static_cast<double>(timeout_ns_)), reason)};
}

// The writer takes the folder away as it opens the recording. Where there is none, all is being recorded already.
void RunningServer::start_recording(const std::string& signal) {
  constexpr int64_t kPatienceNs = 2 * kSecondNs;
  os::create_private_folder(signal);
  std::error_code ignored;
  for (int64_t ns = 0; ns < kPatienceNs && std::filesystem::exists(signal, ignored); ns += kPollingNs)
    watch_for(kPollingNs, "after its warm-up");
  std::filesystem::remove(signal, ignored);
  watch_for(kPollingNs, "after its warm-up");
}

std::vector<Answer> RunningServer::drive(const ApiClient& api, std::vector<Question> questions, uint32_t clients,
                                         double rate, std::string_view purpose) {
  Traffic& traffic = traffic_.emplace(api, std::move(questions), clients, rate);
  const auto progress = [&] { return fmt::format("{} of {} {}requests", traffic.answered(), traffic.size(), purpose); };
  while (traffic.answered() < traffic.size()) {
    const std::string failure = traffic.failure();
    watch_for(failure.empty() ? kPollingNs : kDeathShowsNs, "when it had answered " + progress());
    if (!failure.empty()) throw ServerFailure{"request", std::string(purpose) + failure};
    if (!is_out_of_time() || traffic.answered() == traffic.size()) continue;
    traffic.stop_sending();
    throw ServerFailure{"timeout", fmt::format("it hangs or is too slow: after {} it had answered {}, and was stopped",
                                               table::format_time(static_cast<double>(timeout_ns_)), progress())};
  }
  return traffic.answers();
}

std::optional<launch::Ending> RunningServer::shut_down() {
  process_.stop(kShutDownNs);
  return process_.wait(0);
}

}  // namespace opscope::tune
