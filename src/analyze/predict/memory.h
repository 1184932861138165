// What each backend would have to hold after a change.
#pragma once

#include "analyze/predict/apply.h"

namespace opscope::analyze {

// The default of llama.cpp's -ub.
constexpr uint32_t kUsualMicrobatchTokens = 512;

struct MemoryNeed {
  std::string backend;
  double weights_bytes = 0;
  double kv_cache_bytes = 0;
  double compute_bytes = 0;
  std::optional<double> room_bytes = {};

  double total_bytes() const { return weights_bytes + kv_cache_bytes + compute_bytes; }
  std::optional<bool> fits() const { return room_bytes ? std::optional(total_bytes() <= *room_bytes) : std::nullopt; }
};

// Of all slots together.
double context_tokens_after(const Situation& situation, const Change& change);

// Of the situation's context. Each weight counts once, although a CPU may both map and repack it.
std::vector<MemoryNeed> memory_after(const Situation& situation, const Change& change, const Placement& placement);

}  // namespace opscope::analyze
