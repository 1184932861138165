// How each context was set up, as far as its graphs show.
#pragma once

#include "analyze/profile.h"

namespace opscope::analyze {

struct ContextFacts {
  uint32_t context = 0;
  std::string test;  // as llama-bench names it, such as `tg128 @ d4096`; empty for other programs
  std::string kv_type;
  std::string backends;
  uint32_t threads = 0;
  bool flash_attention = false;
};

// Of the contexts that the profile covers, in order of their numbers.
std::vector<ContextFacts> describe_contexts(const Profile& profile);

// The depths at which a stage's shallowest and deepest steps began.
struct DepthRange {
  int64_t first = 0;
  int64_t last = 0;

  std::string text() const { return std::to_string(first) + (first == last ? "" : "-" + std::to_string(last)); }
};
std::optional<DepthRange> depths_of(const Profile& profile, const Stage& stage);

// How many of its first steps a device spent loading kernels and capturing graphs, which says nothing of the rest.
size_t cold_steps_of(const Profile& profile, const Stage& stage);

}  // namespace opscope::analyze
