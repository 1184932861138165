#include <chrono>
#include <utility>

#include "launch/child.h"
#include "launch/supervised.h"

namespace opscope::launch {

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

void StopRequests::sleep(int64_t duration_ns) {
  const int64_t start_ns = now_ns();
  while (!requested() && now_ns() - start_ns < duration_ns) wait(duration_ns - (now_ns() - start_ns));
  throw_if_requested();
}

int StopRequests::take() { return std::exchange(signal_, 0); }

void StopRequests::throw_if_requested() {
  wait(0);
  if (requested()) throw StartError("interrupted", 128 + signal_);
}

}  // namespace opscope::launch
