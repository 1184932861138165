// This machine's roofs between runs, and roofs that the user gives.
#pragma once

#include "analyze/profile/profile.h"
#include "device/peak.h"

namespace opscope::cli {

struct DeviceChoice {
  std::function<bool(std::string_view api)> has_api;
  device::Wanted has_device;
};

std::string roof_cache_path();
// Empty if there are none, or the file cannot be read.
std::vector<model::Roof> cached_roofs();

// Measures, and replaces those devices' roofs in the cache. A device that fails is reported and left out.
std::vector<model::Roof> measure_and_cache(bool cpu, const DeviceChoice& choice);

// For a capture that was just recorded here: measures the devices that it used and has no roofs for, adds those to
// the file, and returns them. A run that was cut short, or was an experiment, gets none.
std::vector<model::Roof> add_missing_roofs(const analyze::Profile& profile, const std::string& path);

// `argument` is a roof or a file with one a line.
std::vector<model::Roof> roofs_from_argument(const std::string& argument);

std::vector<std::string> as_lines(const std::vector<model::Roof>& roofs);

}  // namespace opscope::cli
