// Adds up the pieces' critical paths, and works out each device's time once the ops have been scaled to the whole run.
#pragma once

#include "analyze/devices/device_sums.h"
#include "analyze/profile/profile.h"
#include "analyze/summing/catalog_merger.h"

namespace opscope::analyze {

class DeviceMerger {
 public:
  explicit DeviceMerger(CatalogMerger& merger) : merger_(merger) {}

  // `stages` and `cohorts` give the profile's for each of the piece's.
  void add(const DeviceSums& sums, const std::vector<uint32_t>& stages, const std::vector<uint32_t>& cohorts);
  // After the profile has got its totals.
  void finish(Profile& profile) const;

 private:
  void add_parts(const TimeByPart& added, TimeByPart& sums);

  CatalogMerger& merger_;
  std::map<uint32_t, DeviceSums::OfStage> stages_;
};

}  // namespace opscope::analyze
