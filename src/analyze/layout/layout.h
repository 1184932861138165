// Spreads a run's spans over the lanes of a timeline, piece by piece.
#pragma once

#include <queue>

#include "analyze/layout/shown_spans.h"
#include "analyze/layout/track_list.h"

namespace opscope::analyze {

// On a lane, any two spans either lie apart or one lies within the other, which is what trace viewers demand. A track
// gets as few lanes as that allows: each span, in order of their starts, goes to the first lane in which it fits inside
// the innermost span that is still open. Its depth is how many are open around it. An export has a thread for each
// lane, and the page a row for each lane and depth.
class LanePacker {
 public:
  struct Place {
    uint32_t lane = 0;
    uint32_t depth = 0;
  };

  // `first_lane` is its parent's, which keeps a family together.
  Place place(int64_t start_ns, int64_t end_ns, uint32_t first_lane = 0);

 private:
  // Further lanes hold one span at a time, so that the search stays short.
  static constexpr uint32_t kNestingLanes = 8;

  struct NestingLane {
    std::vector<int64_t> open_ends_ns;
    int64_t latest_start_ns = INT64_MIN;  // the next piece may have an earlier span, which then goes elsewhere
  };
  using Busy = std::pair<int64_t, uint32_t>;  // until when, and which lane

  std::array<NestingLane, kNestingLanes> nesting_;
  std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy_;
};

class Layout {
 public:
  struct Lane {
    uint32_t track = 0;  // in `tracks`
    Level level = Level::kOutline;
    uint32_t number = 0;  // among those of its track and level
  };

  // Otherwise ops nest in their splits and kernels in their ops, and every lane's level is the outline.
  explicit Layout(bool keeps_levels_apart) : keeps_levels_apart_(keeps_levels_apart) {}

  // Pieces come in order. Gives each span its lane and depth, and returns their places in the list: by lane, and then
  // with each before those that start later or lie within it.
  std::vector<uint32_t> place(const model::Trace& piece, std::vector<ShownSpan>& spans);

  TrackList tracks;
  std::vector<Lane> lanes;

 private:
  struct Band {
    LanePacker packer;
    std::vector<uint32_t> lanes;  // by their number
  };

  bool keeps_levels_apart_;
  std::map<std::pair<uint32_t, Level>, Band> bands_;
};

}  // namespace opscope::analyze
