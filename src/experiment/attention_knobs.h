// The Adreno fork's variables for replayed attention.
#pragma once

#include "bundle/bundle.h"

namespace opscope::experiment {

struct AttentionKnobs {
  // Throws if a value is malformed, or does not suit the bundle.
  explicit AttentionKnobs(const bundle::Bundle& bundle);

  static bool is_replay_on();

  std::array<const bundle::Memory*, 3> inputs{};  // for q, k and v
  const bundle::Memory* output = nullptr;
  bool reorders_output = true;
  std::optional<float> q_factor;      // on the op's own scale; nothing leaves Q as it is
  std::optional<uint64_t> head_keys;  // of a longer sequence; the rest of the bundle's keys are its last
  bool allows_shorter = false;
  bool finishes = false;
  std::vector<size_t> order;
};

}  // namespace opscope::experiment
