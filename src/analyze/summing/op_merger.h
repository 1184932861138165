// Adds up the sums over the ops of a run's pieces, and weighs them at the end.
#pragma once

#include "analyze/profile/profile.h"
#include "analyze/summing/catalog_merger.h"

namespace opscope::analyze {

class OpMerger {
 public:
  explicit OpMerger(CatalogMerger& merger) : merger_(merger) {}

  // `stages` gives the profile's stage for each of the selection's. Returns the same for its cohorts.
  std::vector<uint32_t> add(const Selection& selection, const std::vector<uint32_t>& stages, OpSums& sums,
                            Profile& profile);
  void finish(Profile& profile);

 private:
  void add_total(OpTotal& total);
  void weigh_totals(Profile& profile);

  CatalogMerger& merger_;
  std::vector<Cohort> cohorts_;
  std::map<decltype(Cohort().key()), uint32_t> known_cohorts_;
  // None of these has its cohort's weight yet.
  std::deque<OpTotal> totals_;
  base::Chains totals_of_group_;
  std::vector<ThreadTotal> threads_;
  std::map<decltype(ThreadTotal().key()), uint32_t> known_threads_;
  OpShares shares_;
  std::map<std::pair<Phase, uint32_t>, double> marked_phase_ns_;
};

}  // namespace opscope::analyze
