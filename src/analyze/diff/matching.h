// Gives the time of two runs rows in common, whatever their builds, backends, types and fusions.
#pragma once

#include <set>

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// What a node is, in terms that hold across runs: its op, and where it stands by its weights or its ancestors'.
struct Role {
  std::string op;
  std::string place;
  auto operator<=>(const Role&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 sees a 0 here
};

// The roles of a group's nodes. Copies and unexplained time have one role each.
using Label = std::vector<Role>;

struct Measure {
  double ns_per_token = 0;
  double undisturbed_ns_per_token = 0;  // had each op's calls all taken its median
  // Had they all been as fast as the fastest with the same op and shapes, in any layer. 0 if there were too few to
  // tell.
  double fastest_ns_per_token = 0;
  bool is_op = false;
  std::set<std::string> details;  // backend, types and kernels
};
using Measures = std::map<Label, Measure>;

inline constexpr std::array<std::string_view, 6> kDiffKeys = {"op", "weight", "tensor", "layer", "shape", "kernel"};

// Of each of the profile's stages, by one of `kDiffKeys`.
std::vector<Measures> measure_stages(const Profile& profile, std::string_view key);

// A row's name for each label. Nodes that only one side fuses share a row.
std::map<Label, std::string> match_labels(const std::set<Label>& a, const std::set<Label>& b);

}  // namespace opscope::analyze
