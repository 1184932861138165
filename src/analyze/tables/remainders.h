// The time of a stage that no op or copy explains.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

struct Remainder {
  std::string name;
  std::string backend;  // empty for the host's own time
  double ns = 0;
};

// Within its graphs, but in no op and no copy.
double between_ops_ns(const Stage& stage);

std::vector<Remainder> remainders_of(const Profile& profile, const Stage& stage);

}  // namespace opscope::analyze
