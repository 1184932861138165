// Adds up the samples and the readings of a run's pieces.
#pragma once

#include "analyze/profile/profile.h"
#include "analyze/summing/catalog_merger.h"

namespace opscope::analyze {

// The part of that work which needs only the piece, and so has its ids.
struct ObservationSums {
  explicit ObservationSums(const Selection& selection);

  std::vector<SampleTotal> samples;
  SensorSums sensors;
};

class ObservationMerger {
 public:
  explicit ObservationMerger(CatalogMerger& merger) : merger_(merger) {}

  // `stages` gives the profile's stage for each of the selection's.
  void add(const Selection& selection, const std::vector<uint32_t>& stages, const ObservationSums& sums,
           Profile& profile);

 private:
  CatalogMerger& merger_;
  std::map<std::tuple<uint32_t, std::optional<Activity>, std::string, std::string, uint32_t>, size_t> known_totals_;
};

// Once the profile has all its ops.
void share_out_wall_time(Profile& profile);

}  // namespace opscope::analyze
