// The part of a run that the user asked about, and the two ways to go through it.
#pragma once

#include "analyze/pieces/pipeline.h"
#include "analyze/profile/profile.h"

namespace opscope::analyze {

// A piece on a second pass, when it is known how many splits each sampled one stands for.
struct WeighedPiece {
  const Selection& selection;
  const Profile& profile;
  size_t number = 0;
  bool has_ops = true;  // without them, no split says whether its ops were timed

  // Its time leaves out what a cold call took beyond the usual.
  model::Weight weight_of(const model::Span& op, const model::Split& split) const;
};

struct FilteredRun {
  std::string name;
  model::Source source;
  Filter filter = {};

  // The first pass.
  Profile sum_up(const Wanted& wanted = {}) const;

  // A second pass, for what has a line or a row for every span. `profile` is from the first. Pieces come in order.
  using Visit = std::function<void(const WeighedPiece&)>;
  void revisit(const Profile& profile, const std::function<Decoding(size_t number)>& decoding,
               const Visit& visit) const;
  void revisit(const Profile& profile, const Visit& visit) const;
};

}  // namespace opscope::analyze
