// A stage as a list of ops and the time around them, which a change can be applied to.
#pragma once

#include "analyze/predict/op_shapes.h"
#include "analyze/profile/profile.h"

namespace opscope::analyze {

// The calls of one op in one layer.
struct OpWork {
  static constexpr int kNoLayer = -1;
  static constexpr int kOutputLayer = INT32_MAX;

  model::Graph graph;  // as from `graph_of_op`
  std::string backend;
  bool on_device = false;
  uint32_t threads = 0;
  double live_key_share = 1;
  int layer = kNoLayer;
  bool is_of_experts = false;
  int64_t batch_tokens = 0;  // of the graph that it is in; 0 if not known
  double calls = 0;
  double call_ns = 0;              // as recorded, for `origin`
  double exposure = 1;             // the share of its time that is on the critical path
  const OpWork* origin = nullptr;  // in a changed workload: the recorded op whose time is the starting point
  bool is_guess = false;           // it only resembles its origin, whose time it keeps
};

struct Workload {
  // Nothing unless it is the prefill or the decode of a language model whose ops were timed.
  static std::optional<Workload> of(const Profile& profile, uint32_t stage);

  double ops_ns() const;
  double total_ns() const { return ops_ns() + gaps_ns + host_ns + drafting_ns; }

  const Stage* stage = nullptr;
  std::vector<OpWork> ops;
  int layers = 0;
  std::string output_weight = {};  // its name
  uint32_t cpu_threads = 0;
  double tokens = 0;
  double steps = 0;
  double graphs = 0;
  double gaps_ns = 0;      // within graphs: launches and copies
  double host_ns = 0;      // between graphs
  double sampling_ns = 0;  // a part of that
  double drafting_ns = 0;
  double upload_ns = 0;  // a part of the gaps: of weights, for each batch anew
};

// Tokens a second at the stage's usual step, with its drafting. Nothing if it has no tokens.
std::optional<double> warm_rate_of(const Stage& stage);

}  // namespace opscope::analyze
