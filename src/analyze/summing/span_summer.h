// Sums a run's splits, copies, tasks and graphs, piece by piece.
#pragma once

#include "analyze/profile/profile.h"
#include "analyze/summing/catalog_merger.h"
#include "base/coverage.h"

namespace opscope::analyze {

class SpanSummer {
 public:
  explicit SpanSummer(CatalogMerger& merger) : merger_(merger) {}

  // `stages` gives the profile's stage for each of the selection's.
  void add(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile);
  void finish(Profile& profile) const { profile.graph_ns = graphs_.length(); }

 private:
  void add_splits(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile);
  void add_whole_graphs(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile);
  void add_copies(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile);
  void add_graphs_and_tasks(const Selection& selection, const std::vector<uint32_t>& stages, Profile& profile);

  CatalogMerger& merger_;
  // Each by the numbers of what tells its entries apart.
  std::map<std::array<uint32_t, 7>, uint32_t> splits_;
  std::map<std::array<int64_t, 9>, uint32_t> copies_;
  std::set<std::vector<uint32_t>> whole_graphs_;
  base::Coverage graphs_;
};

}  // namespace opscope::analyze
