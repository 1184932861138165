// This machine's roofs between runs, and roofs that the user gives.
#pragma once

#include <filesystem>

#include "analyze/profile/profile.h"
#include "device/peak.h"

namespace opscope::cli {

// The user's own, for what opscope can find out again.
std::filesystem::path cache_folder();

// A machine whose roofs can be measured, and are then kept in a file here.
struct RoofSite {
  std::string cache_path;
  // A device that fails is reported and left out.
  std::function<std::vector<model::Roof>(const device::PeakRequest&)> measure;
};
RoofSite this_machine();

// Empty if there are none, or the file cannot be read.
std::vector<model::Roof> cached_roofs(const RoofSite& site = this_machine());

// Measures, and replaces those devices' roofs in the cache.
std::vector<model::Roof> measure_and_cache(const device::PeakRequest& request, const RoofSite& site);

// For a capture that was just recorded on that machine: measures the devices that it used and has no roofs for, adds
// those to the file, and returns them. A run that was cut short, or was an experiment, gets none.
std::vector<model::Roof> add_missing_roofs(const analyze::Profile& profile, const std::string& path,
                                           const RoofSite& site);

// `argument` is a roof or a file with one a line.
std::vector<model::Roof> roofs_from_argument(const std::string& argument);

std::vector<std::string> as_lines(const std::vector<model::Roof>& roofs);

}  // namespace opscope::cli
