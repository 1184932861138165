// The keys that `--by` takes.
#pragma once

#include <functional>

#include "analyze/profile/profile.h"
#include "table/table.h"

namespace opscope::analyze {

// A key that sorts ops and copies into rows by name.
struct Naming {
  std::string (*of_op)(const NamedOps&, const model::OpGroup&);
  std::string (*of_copy)(const NamedOps&, const model::Copy&);
  bool merges_backends = false;
  bool merges_nested_ops = false;    // an op and those within it get the same name
  bool merges_convolutions = false;  // IM2COL and its matrix product count as one call
};

struct Grouping {
  std::string_view key;
  Naming naming;                       // unset for keys that are not about single ops
  Table (*own_table)(const Profile&);  // unset where `naming` says it all
  Wanted wanted = {};
};

std::span<const Grouping> groupings();
const Grouping& grouping_named(std::string_view key);

Table rows_table(const Profile& profile, const Grouping& grouping);
// How many splits had their ops timed, and the error that follows.
std::string note_on_sampling(const Profile& profile);

Table rows_by_phase(const Profile& profile);
Table rows_by_thread(const Profile& profile);
Table rows_by_kernel(const Profile& profile);
Table rows_by_function(const Profile& profile);

class RowSet;
// The rows that every grouping of ops shares: the ops that `wanted` picks, all copies, and the unexplained time.
void add_named_rows(const Profile& profile, const Naming& naming, const std::function<bool(const OpTotal&)>& wanted,
                    RowSet& rows);

}  // namespace opscope::analyze
