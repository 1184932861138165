// Places a device's clock on the host's, from the order of events alone: nothing runs before it was submitted, and a
// wait returns only after the work has ended. This needs no calls to the device, and follows drift.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace opscope::read {

class DeviceClock {
 public:
  void saw_submitted(int64_t device_ns, int64_t host_ns);
  // `promptly` if the host was waiting for just that.
  void saw_finished(int64_t device_ns, int64_t host_ns, bool promptly = false);

  // Call once, after the last observation.
  void solve();
  // What to add to the device's clock, near this reading of it, to get the host's.
  int64_t offset_ns(int64_t device_ns) const;

 private:
  struct Bound {
    int64_t device_ns = 0;
    int64_t offset_ns = 0;
  };
  struct Window {
    std::optional<Bound> lower;
    std::optional<Bound> upper;
    int prompt_uppers = 0;
  };

  std::map<int64_t, Window> windows_;
  std::vector<Bound> points_;
};

}  // namespace opscope::read
