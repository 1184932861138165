// `--numerics`: measures what every node writes.
#pragma once

#include <map>
#include <unordered_set>

#include "capture/experiment_records.h"
#include "experiment/identity.h"

namespace opscope::experiment {

class Numerics {
 public:
  void before(const Node& node);
  void after(const Node& node);

 private:
  struct Subject {
    uint32_t number = 0;
    uint64_t defined_in = 0;  // a lane's segment
  };
  struct GraphState {
    uint32_t graph = 0;
    Identities identities;
    std::unordered_set<const Tensor*> masks;
  };

  uint32_t define_subject(const Node& node, uint64_t identity);
  capture::ValueSummary measure_source(const Node& node, const Tensor* source);
  bool passes_on_a_mask(const Node& node, const capture::ValueSummary& result);
  void log_inputs(const Node& node);

  std::map<const record::Lane*, GraphState> graphs_;
  GraphState* graph_ = nullptr;
  std::map<uint64_t, Subject> subjects_;
  std::map<const Tensor*, capture::ValueSummary> sources_;  // of this node, as they were before it
  bool has_faulted_ = false;
};

}  // namespace opscope::experiment
