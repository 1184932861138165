// Holds ops against the roofs that their capture carries.
#pragma once

#include "analyze/profile/profile.h"

namespace opscope::analyze {

// The roofs of one backend, at the number of threads that it used.
class Roofs {
 public:
  Roofs(const model::Run& run, const std::string& backend, bool on_device, uint32_t threads);

  std::optional<double> rate(std::string_view kind) const;
  // In bytes a second, for data of this size that is read again and again: what fits a cache may stay there.
  std::optional<double> bandwidth_for(double working_set_bytes) const;

 private:
  std::map<std::string, double, std::less<>> rates_;
  std::map<double, double> cache_rates_;  // by size
};

// The fastest unit that a backend could have given this op to.
std::string_view arithmetic_of(const model::Catalog& catalog, const model::OpGroup& group, const Roofs& roofs);

// Says so if a roof that the user gave cannot apply to this run.
std::optional<Note> note_on_given_roofs(const Profile& profile);

// The least time that an op's calls could have taken.
struct Floor {
  double ns = 0;
  std::string bound;       // memory, cache, or the kind of arithmetic
  double uncached_ns = 0;  // if no cache held any of the data
  bool is_bandwidth() const { return bound == model::roof::kMemory || bound == model::roof::kCache; }
};

// For each of the profile's totals. Nothing where the cost, or a roof that could bind, is unknown.
std::vector<std::optional<Floor>> floors_of(const Profile& profile);

// What bandwidth alone allows a stage, given the backends that its ops ran on.
struct BandwidthLimit {
  Cost cost;
  std::optional<double> least_ns;
};
BandwidthLimit bandwidth_limit_of(const Profile& profile, uint32_t stage);

}  // namespace opscope::analyze
