// Which tables a report has, for which sections and for what data.
#pragma once

#include "analyze/profile/has.h"

namespace opscope::analyze {

// Whether a report for which no section was named has the table.
enum class Unasked : uint8_t {
  kLeftOut,  // of the text and of the JSON
  kOnlyInJson,
  kBesideOps,  // shown while the rows are by op, and otherwise only in the JSON
  kShown,
};

struct TableEntry {
  using Question = bool (*)(const Profile&);

  Table (*make)(const Profile&);
  std::string_view sections = {};     // that ask for it, such as "compute roofline"; empty if every report has it
  Question needs = has::anything;     // without this it is not made
  Question is_shown = has::anything;  // without this it is only in the JSON
  Question is_main = nullptr;         // if so, it is what a CSV of its section holds
  bool stands_before_rows = false;    // and is in the JSON of every report
  Unasked unasked = Unasked::kLeftOut;
  Question gives_way = nullptr;    // if so, it is shown only on request, to leave room for other tables
  size_t rows_on_request = 20;     // of a ranked table, once its section is named
  std::string_view if_empty = {};  // what to say if it has no rows, and nothing else was asked for
  Wanted wanted = {};              // what the profile must gather for it
};

// From table_list.inc.
std::span<const TableEntry> table_entries();

}  // namespace opscope::analyze
