#include "cli/options/metrics_flag.h"

#include <fmt/format.h>

#include <charconv>

#include "base/error.h"
#include "cli/output/terminal.h"

namespace opscope::cli {
namespace {

metrics::Address parse_address(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = colon == std::string::npos ? "127.0.0.1" : text.substr(0, colon);
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  uint16_t port = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + (colon + 1), end, port);
  // Other programs read `:9464` as every interface, and a user who meant loopback would not notice.
  if (parsed.ptr != end || port == 0 || host.empty() || (!is_bracketed && host.find(':') != std::string::npos)) {
    throw base::usage_error(fmt::format(
        "--metrics wants a port from 1 to 65535, or an address such as 0.0.0.0:9464 or [::1]:9464, not '{}'", text));
  }
  return {host, port};
}

}  // namespace

Option MetricsFlag::option() {
  return {"--metrics", "HOST:PORT", "Serve /metrics for Prometheus; a port alone is on 127.0.0.1", &address_};
}

std::unique_ptr<metrics::Endpoint> MetricsFlag::listen() const {
  return is_given() ? std::make_unique<metrics::Endpoint>(parse_address(address_), tell) : nullptr;
}

}  // namespace opscope::cli
