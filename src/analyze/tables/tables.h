// The report's tables, other than its rows. Each is a function of the profile; one with no rows is not shown.
#pragma once

#include <algorithm>

#include "analyze/profile.h"
#include "analyze/table.h"

namespace opscope::analyze {

Table phases_table(const Profile& profile);
Table contexts_table(const Profile& profile);
Table weights_table(const Profile& profile);
Table token_time_table(const Profile& profile);
Table splits_table(const Profile& profile);
Table host_ops_table(const Profile& profile);
Table copies_table(const Profile& profile);
Table device_graphs_table(const Profile& profile);
Table driver_calls_table(const Profile& profile);
Table compute_table(const Profile& profile);
Table roofline_table(const Profile& profile);
Table decode_limit_table(const Profile& profile);
Table roofs_in_use_table(const Profile& profile);
Table memory_table(const Profile& profile);
Table memory_over_time_table(const Profile& profile);
Table compute_buffers_table(const Profile& profile);
Table high_water_tensors_table(const Profile& profile);
Table graph_table(const Profile& profile);
Table growth_table(const Profile& profile);
Table growth_points_table(const Profile& profile);

Table roofs_table(const std::vector<model::Roof>& roofs);

// The cells that name a stage, and their columns.
std::vector<Cell> stage_cells(const Profile& profile, const Stage& stage);
std::vector<Column> stage_columns(const Profile& profile, std::string phase_key = "phase");

template <class T>
std::vector<T> operator+(std::vector<T> head, const std::vector<T>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}
using Cells = std::vector<Cell>;
using Columns = std::vector<Column>;

// A map's entries, from the largest `size(value)` down.
template <class Map, class Size>
std::vector<const typename Map::value_type*> largest_first(const Map& map, Size size) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(map.size());
  for (const auto& entry : map) entries.push_back(&entry);
  std::stable_sort(entries.begin(), entries.end(), [&](auto* a, auto* b) { return size(a->second) > size(b->second); });
  return entries;
}

}  // namespace opscope::analyze
