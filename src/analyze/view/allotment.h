// Shares the room on a page out among the pieces of a run.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// Graphs, splits and copies are kept throughout, unless they alone would take half the room. The rest of the room goes
// to ops and kernels. Reading every piece of a long run again would take as long as the report did, only to keep a step
// or two of each. So a few are chosen: those with the first and the slowest step of a stage, and others evenly spread.
struct Allotment {
  Allotment(const Profile& profile, size_t max_spans);

  // How many of a piece's spans compete for `room`.
  size_t demand_of(const PieceOutline& piece) const {
    return piece.detail_spans + (keeps_outline ? 0 : piece.outline_spans);
  }

  size_t all_spans = 0;
  bool keeps_outline = true;
  size_t room = 0;
  std::vector<bool> is_chosen;  // for each piece
  size_t chosen_demand = 0;
};

}  // namespace opscope::analyze
