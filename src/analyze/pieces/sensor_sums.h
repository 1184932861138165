// What sensors measured during the steps of one piece.
#pragma once

#include "analyze/pieces/selection.h"

namespace opscope::analyze {

// Over the stretches of time that lie between two readings. Within each, the power is taken to be steady, and the clock
// to be what the later reading says.
struct SensorSum {
  double measured_ns = 0;
  double joules = 0;
  double clocked_ns = 0;
  double mhz_times_ns = 0;
  double throttled_ns = 0;
  double throttled_mhz_times_ns = 0;
  uint64_t throttling = 0;  // all reasons that occurred

  // For `ns` of the time between these two.
  void add(const model::SensorReading& before, const model::SensorReading& after, int64_t ns);
  void add(const SensorSum& other);
  std::optional<double> watts() const {
    return measured_ns > 0 ? std::optional(1e9 * joules / measured_ns) : std::nullopt;
  }
};

// By the selection's stage, and the sensor.
using SensorSums = std::map<std::pair<uint32_t, model::StringId>, SensorSum>;
SensorSums sum_sensors(const Selection& selection);

}  // namespace opscope::analyze
