#include "table/report.h"

#include <algorithm>

namespace opscope::table {

const Table* Report::find_table(std::string_view key) const {
  const auto found = std::ranges::find(tables, key, &Table::key);
  return found == tables.end() ? nullptr : &*found;
}

void keep_top(Report& report, size_t top) {
  for (Table& table : report.tables) {
    if (table.rows_on_screen == SIZE_MAX) continue;
    table.rows_on_screen = SIZE_MAX;
    if (top != 0 && table.rows.size() > top) table.rows.resize(top);
  }
}

}  // namespace opscope::table
