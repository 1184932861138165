// Nothing is recorded on macOS, so there are no metrics to serve. Starting the server's process says that.
#include "metrics/endpoint.h"

namespace opscope::metrics {

Endpoint::Endpoint(const Address& /*address*/, const std::function<void(std::string_view)>& /*tell*/)
    : process_("metrics-server", {}) {}

}  // namespace opscope::metrics
