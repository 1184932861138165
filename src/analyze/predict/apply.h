// Applies a change to a workload: its ops' shapes, types and backends, and the time around them.
#pragma once

#include "analyze/predict/placement.h"

namespace opscope::analyze {

struct CacheLayout {
  // The parts of the KV cache that are viewed apart: one for each slot, or one for all if the cache is unified.
  uint32_t streams = 1;
  // Some layers have a sliding window, but the context is so short that their caches are as large as the others.
  bool hides_window = false;
};

// What is known of the context that a workload ran in.
struct Situation {
  const Profile& profile;
  model::Catalog& catalog;  // has the profile's strings and buffers, and takes new strings
  const Workload& recorded;
  const Placement& placement;
  Program program;
  const model::Context& context;
  CacheLayout cache;
};

struct ChangedWorkload {
  Workload load;
  Placement placement;
  double doubt_ns = 0;   // of the time around the ops, either way
  std::string obstacle;  // why there is no ground for a number, if there is none
};

ChangedWorkload apply_change(const Situation& situation, const Change& change);

// The type that the change gives a weight or a KV cache. Null if it keeps its own.
const TensorType* new_type_of(const Situation& situation, const Change& change, const model::Graph& op,
                              const model::Tensor& tensor, int layer);

}  // namespace opscope::analyze
