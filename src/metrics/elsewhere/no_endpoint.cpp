// Metrics are served only on Linux. Starting the server's process says that.
#include "metrics/endpoint.h"

namespace opscope::metrics {

Endpoint::Endpoint(const Address& /*address*/, const std::function<void(std::string_view)>& /*tell*/)
    : process_("metrics-server", {}) {}

}  // namespace opscope::metrics
