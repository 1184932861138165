#include "analyze/tables/registry.h"

#include "analyze/tables/tables.h"

namespace opscope::analyze {

std::span<const TableEntry> table_entries() {
  static const std::vector<TableEntry> entries = {
#define TABLE(function, ...) {.make = function, __VA_ARGS__},
#include "analyze/tables/table_list.inc"
#undef TABLE
  };
  return entries;
}

}  // namespace opscope::analyze
