// Lets the splits whose ops were timed stand in for those that sampling passed over.
#pragma once

#include "analyze/pieces/cold_calls.h"
#include "analyze/pieces/live_keys.h"

namespace opscope::analyze {

// A cohort is the splits that ran one graph in one way in one stage. The ops of its typical samples are summed
// as they were timed. Only when the whole run has been read is it known how many splits each stands for, and the sums
// are then multiplied by the cohort's weight.
struct Cohort {
  uint32_t stage = 0;
  model::StringId backend{};
  model::GraphId graph = 0;
  bool as_device_graph = false;
  bool is_in_a_row = false;  // such samples stand in for others only where the spread ones are few
  bool on_device = false;
  // Grows by one as the keys that a token attends to grow by a factor of 1.41. A CPU skips the rest of its padded view
  // of the cache, so one graph's attention may take any time from none to that of 256 keys more.
  int depth_class = 0;
  uint32_t working_nodes = 0;
  // Grows by one as the graph's results grow by a factor of 1.41. In a long run one graph may stand for many shapes,
  // and this keeps a batch of 8 tokens from standing in for one of 300.
  int size_class = 0;

  double typical_samples = 0;
  // These two add up the elements of each split's median node, which follow the tokens in its batch.
  double sampled_elements = 0;
  double passed_elements = 0;
  double sampled_op_ns = 0;     // of the typical samples
  double sampled_split_ns = 0;  // likewise
  double last_sample_ns = 0;
  double passed_over = 0;
  double passed_ns = 0;
  double last_passed_ns = 0;
  int64_t passed_in_window_ns = 0;

  auto key() const {
    return std::tuple(stage, backend, uint32_t{graph}, as_device_graph, size_class, depth_class, is_in_a_row);
  }
  void add(const Cohort& later);
};

struct Cohorts {
  std::vector<Cohort> all;
  std::vector<uint32_t> of_split;  // kNone unless it is a typical sample
};

// `stage_of` gives each split's stage, or kNone to leave it out.
Cohorts find_cohorts(const model::Trace& trace, const ColdCalls& cold_calls, const std::vector<uint32_t>& stage_of,
                     const std::vector<LiveKeys>& live_keys, model::TimeRange window);

struct Weighting {
  std::vector<model::Weight> weights;  // for each cohort
  std::vector<bool> is_untimed;        // for each cohort: it has no sample, and no other is nearly like it
};

Weighting weigh(const model::Catalog& catalog, const std::vector<Cohort>& cohorts);

}  // namespace opscope::analyze
