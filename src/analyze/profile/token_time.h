// A stage's wall time in five parts that add up to it: what a device does, and what it waits for. With several
// devices or streams, they are the parts of its critical path.
#pragma once

#include <algorithm>

#include "analyze/profile/profile.h"

namespace opscope::analyze {

struct TokenTime {
  double device_busy_ns = 0;
  double launch_gaps_ns = 0;
  double copies_ns = 0;
  double host_splits_ns = 0;
  double between_graphs_ns = 0;
};

inline TokenTime token_time_of(const Stage& stage) {
  const auto spent = [&](Activity activity) { return static_cast<double>(stage.budget[activity]); };
  if (stage.works_in_parallel) {
    using Kind = PathPart::Kind;
    const double on_path_ns = stage.on_path_ns(Kind::kDevice) + stage.on_path_ns(Kind::kAllReduce);
    const double gaps_ns = stage.on_path_ns(Kind::kLaunch);
    // A device is also busy with work that is off the path: on another stream, or while the host is still launching.
    double busiest_ns = 0;
    for (const DeviceTime& device : stage.devices) busiest_ns = std::max(busiest_ns, device.busy_ns.value_or(0));
    const double off_path_ns = std::clamp(busiest_ns - on_path_ns, 0.0, gaps_ns);
    return {on_path_ns + off_path_ns, gaps_ns - off_path_ns, stage.on_path_ns(Kind::kCopy),
            stage.on_path_ns(Kind::kHostSplit), stage.on_path_ns(Kind::kHost)};
  }
  // Within a split, the device idles wherever its ops were timed and none ran.
  double busy_ns = stage.device_op_ns > 0 ? stage.device_op_ns : spent(Activity::kDeviceSplit);
  for (const auto& [backend, ns] : stage.untimed_ns) busy_ns += static_cast<double>(ns);
  busy_ns = std::min(busy_ns, spent(Activity::kDeviceSplit));
  return {busy_ns, spent(Activity::kDeviceSplit) - busy_ns + spent(Activity::kInGraph), spent(Activity::kCopy),
          spent(Activity::kHostSplit),
          spent(Activity::kSampling) + spent(Activity::kInCall) + spent(Activity::kBetween)};
}

inline bool uses_device(const Stage& stage) { return stage.budget[Activity::kDeviceSplit] > 0; }

}  // namespace opscope::analyze
