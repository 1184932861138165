// Compares files that have no steps to pair up, such as logs, by their totals.
#pragma once

#include "analyze/diff/changes.h"

namespace opscope::analyze {

struct TotalChanges {
  std::vector<Difference> phases;  // the detail says what each is per
  std::vector<Difference> rows;    // largest first
  std::vector<table::Note> notes;
};

// By side, then run.
using ProfilesOfSides = std::array<std::vector<Profile>, 2>;

TotalChanges compare_totals(const ProfilesOfSides& sides, std::string_view key);

}  // namespace opscope::analyze
