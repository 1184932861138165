// The report's tables, other than its rows. Each is a function of the profile; one with no rows is not shown.
#pragma once

#include <algorithm>

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

#define TABLE(function, ...) Table function(const Profile& profile);
#include "analyze/tables/table_list.inc"  // NOLINT(readability-redundant-declaration): a table may have two places
#undef TABLE

Table roofs_table(const std::vector<model::Roof>& roofs);

// A row of the table of requests, and its columns.
Cells request_cells(const Request& request);
Columns request_columns(bool shows_context);

// The cells that name a stage, and their columns.
std::vector<Cell> stage_cells(const Profile& profile, const Stage& stage);
std::vector<Column> stage_columns(const Profile& profile, std::string phase_key = "phase");

template <class T>
std::vector<T> operator+(std::vector<T> head, const std::vector<T>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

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
