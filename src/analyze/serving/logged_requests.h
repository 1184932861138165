// The requests of a server's log, in the terms of a capture's.
#pragma once

#include "analyze/serving/request.h"
#include "model/server_log.h"

namespace opscope::analyze {

// Each model stands for a context.
Requests requests_in_logs(const std::vector<model::ServerLog>& logs);

}  // namespace opscope::analyze
