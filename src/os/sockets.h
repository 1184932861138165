// Which ports a program that we started listens on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opscope::os {

struct LoopbackAddress {
  std::string host;  // 127.0.0.1 or ::1
  int port = 0;
};

// Of the processes in the session that `leader` began, as far as they can be reached through the loopback interface.
// Where the system names no owner, as Wine 8 does not, only `given_port` counts: one that was free, or 0.
std::vector<LoopbackAddress> listeners_of_session(int64_t leader, int given_port);

// One that nothing listens on now. Throws if there is none.
int free_loopback_port();

}  // namespace opscope::os
