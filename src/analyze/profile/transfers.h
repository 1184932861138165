// The traffic between the devices of a stage.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// The copies from one device to another, or one device's share of the all-reduces.
struct Transfer {
  model::StringId source{};  // none for all-reduces
  model::StringId backend{};
  double calls = 0;
  double bytes = 0;
  double total_ns = 0;
  model::Method method = model::Method::kInferred;

  bool is_all_reduce() const { return source == model::StringId::kEmpty; }
};

std::vector<Transfer> transfers_of(const Profile& profile, const Stage& stage);

}  // namespace opscope::analyze
