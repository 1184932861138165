// The time of a stage that no op or copy explains.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

struct Remainder {
  std::string name;
  std::string backend;  // empty for the host's own time
  double ns = 0;
};

std::vector<Remainder> remainders_of(const Profile& profile, const Stage& stage);

}  // namespace opscope::analyze
