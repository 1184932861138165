// Compares files that have no steps to pair up, such as logs, by their totals.
#pragma once

#include "analyze/diff/changes.h"

namespace opscope::analyze {

struct TotalChanges {
  std::vector<Change> phases;  // the detail says what each is per
  std::vector<Change> rows;    // largest first
  std::vector<model::Note> notes;
};

bool has_only_totals(const DiffInput& input);
TotalChanges compare_totals(const DiffSide& a, const DiffSide& b, const DiffOptions& options);

}  // namespace opscope::analyze
