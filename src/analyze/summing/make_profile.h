// Reads a run once, and sums it up.
#pragma once

#include "analyze/profile/profile.h"
#include "model/source.h"

namespace opscope::analyze {

Profile make_profile(const model::Source& source, const Filter& filter, const Wanted& wanted);

// The same for a stretch of a run whose pieces the caller reads, and adds in order.
class StretchSummer {
 public:
  StretchSummer();
  ~StretchSummer();
  StretchSummer(const StretchSummer&) = delete;
  StretchSummer& operator=(const StretchSummer&) = delete;

  void add(const Selection& selection);
  // Once, and only after a piece has been added.
  Profile finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace opscope::analyze
