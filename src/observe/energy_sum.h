// A GPU's energy, from readings of its power.
//
// NVML has a counter of energy, but reading it takes 4 ms in which the driver launches nothing for any program. Reading
// the power takes 30 µs.
#pragma once

#include <cstdint>
#include <optional>

namespace opscope::observe {

class EnergySum {
 public:
  // Newer GPUs give their power as the mean of the last second. A sum of such readings lacks half a second of the
  // newest one, which is therefore added.
  explicit EnergySum(bool power_is_averaged = false) : lag_seconds_(power_is_averaged ? 0.5 : 0) {}

  // Returns the joules since an arbitrary start.
  double add(int64_t time_ns, double watts) {
    if (last_) joules_ += (last_->watts + watts) / 2 * static_cast<double>(time_ns - last_->time_ns) / 1e9;
    last_ = {time_ns, watts};
    return joules_ + lag_seconds_ * watts;
  }

 private:
  struct Reading {
    int64_t time_ns;
    double watts;
  };

  double lag_seconds_;
  double joules_ = 0;
  std::optional<Reading> last_;
};

}  // namespace opscope::observe
