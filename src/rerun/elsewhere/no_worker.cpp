#include "base/error.h"
#include "rerun/worker.h"

namespace opscope::rerun {

struct Worker::System {};

Worker::Worker(const std::function<Answer()>& /*prepare*/) { check_workers_can_run(); }
Worker::~Worker() = default;

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
std::string Worker::ask(char /*question*/) { return ""; }

std::string loaders_complaint() { return ""; }

void check_workers_can_run() { throw base::usage_error("ops can be run alone only on Linux"); }

}  // namespace opscope::rerun
