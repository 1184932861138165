// Serves /metrics for a capture that is being written.
#pragma once

#include "launch/helper_process.h"

namespace opscope::metrics {

struct Address {
  std::string host;
  int port = 0;
};

// It works in a process of its own, so neither a scraper nor a fault in reading can reach the recorded program or its
// launcher. That process ends with this object, or when the launcher is killed.
class Endpoint {
 public:
  // Throws if it cannot listen there. `tell` is for what goes wrong later.
  Endpoint(const Address& address, const std::function<void(std::string_view)>& tell);

  // Until then, its counters stand at 0.
  void follow(const std::string& capture_path) const { process_.answer(capture_path); }

 private:
  launch::CompanionProcess process_;
};

}  // namespace opscope::metrics
