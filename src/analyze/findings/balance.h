// How fast the devices of a stage are against each other, and what shares of the model would suit that.
#pragma once

#include "analyze/findings/rule.h"

namespace opscope::analyze {

struct DeviceLoad {
  std::string name;
  double load_ns = 0;  // without all-reduces
  double speed = 1;    // the fastest device has 1
};

class Balance {
 public:
  // Speeds come from ops of the same shapes that ran on several devices. For want of those, devices of one make count
  // as equal, and others go by the work of their matrix products over their time.
  explicit Balance(const Evidence& evidence);

  const DeviceLoad& busiest() const { return *std::ranges::max_element(devices, {}, &DeviceLoad::load_ns); }
  const DeviceLoad& idlest() const { return *std::ranges::min_element(devices, {}, &DeviceLoad::load_ns); }
  const DeviceLoad& slowest() const { return *std::ranges::min_element(devices, {}, &DeviceLoad::speed); }
  const DeviceLoad& fastest() const { return *std::ranges::max_element(devices, {}, &DeviceLoad::speed); }
  // Each device's load, were the work shared by speed.
  double balanced_ns() const;
  // Small whole numbers in proportion to the speeds. If the run was `given` just those and is uneven all the same, as
  // when one device's share is mostly the output layer, they take from the busiest device what it has too much.
  std::vector<int> shares(const std::vector<double>& given) const;

  std::vector<DeviceLoad> devices;
};

}  // namespace opscope::analyze
