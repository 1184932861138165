#include "metrics/endpoint.h"

#include <fmt/format.h>
#include <httplib.h>

#include <cstring>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "library/following.h"
#include "metrics/linux/metrics.h"

namespace opscope::metrics {
namespace {

// A scraper that stalls holds one thread for this long.
constexpr std::chrono::seconds kPatience{2};
constexpr size_t kThreads = 64;

void listen_at(httplib::Server& server, const Address& address, const Metrics& metrics) {
  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server.set_read_timeout(kPatience).set_write_timeout(kPatience).set_keep_alive_max_count(1);
  server.set_keep_alive_timeout(kPatience.count()).set_payload_max_length(0);
  // The library's default would let two servers share a port, and each scrape reach either.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.Get("/metrics", [&metrics](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content(metrics.text(), "text/plain; version=0.0.4; charset=utf-8");
  });
  errno = 0;
  if (server.bind_to_port(address.host, address.port)) return;
  const bool is_known = errno == EADDRINUSE || errno == EACCES;
  throw base::system_failure(fmt::format("cannot serve metrics on port {} of {}: {}", address.port, address.host,
                                         is_known ? std::strerror(errno) : "that is no address of this machine"));
}

std::optional<uintmax_t> free_disk_bytes(const std::string& path) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(path, error);
  return error ? std::nullopt : std::optional(space.available);
}

[[noreturn]] void keep_up(const std::string& path, Metrics& metrics) {
  library::FollowedRun run(path);
  for (;;) {
    metrics.set_capture(true, free_disk_bytes(path));
    if (run.catch_up([&](const analyze::Update& update) { metrics.take(update); }))
      std::this_thread::sleep_for(library::FollowedRun::kPeriod);
  }
}

void serve(const Address& address, const launch::Question& ask_for_capture,
           const std::function<void(std::string_view)>& tell) {
  Metrics metrics;
  httplib::Server server;
  listen_at(server, address, metrics);
  const std::string path = ask_for_capture();
  const std::jthread listener([&] { server.listen_after_bind(); });
  try {
    keep_up(path, metrics);
  } catch (const std::exception& error) {
    metrics.set_capture(false, {});
    tell(fmt::format("the metrics stand still from here on: {}", error.what()));
  }
}

}  // namespace

Endpoint::Endpoint(const Address& address, const std::function<void(std::string_view)>& tell)
    : process_("metrics-server", [&](const launch::Question& ask) { serve(address, ask, tell); }) {}

}  // namespace opscope::metrics
