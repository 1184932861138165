// The ops of a capture that `opscope bench` runs again.
#pragma once

#include <set>

#include "analyze/profile/rate_sum.h"

namespace opscope::rerun {

// An op of a catalog, with all that is needed to build it again.
struct OpToRun {
  const model::Catalog& catalog;
  const model::OpGroup& group;
  std::string backend;
  uint32_t threads = 0;
  double expected_ns = 0;
  std::optional<double> read_bytes;  // by one call
  double live_key_share = 1;         // of attention's view of the cache, on average
  double cold_bytes = 0;             // to read between two uses of one weight
};

// What `cold_bytes` must be for a backend that reads this much in one graph, without needless work for a large model.
double cold_bytes_for(double graph_bytes, double least_bytes);

// The calls of one stage that have the same op, shapes, types, backend and threads.
struct Case {
  const analyze::OpTotal* total = nullptr;  // the largest of them, whose tensors are rebuilt
  std::string op;
  std::string shape;
  std::string backend;
  std::set<std::string> weights = {};
  analyze::RateSum recorded = {};
  double live_key_share = 1;  // of attention's view of the cache, on average
  double graph_bytes = 0;     // that the backend moves between two uses of one weight

  double recorded_ns() const { return recorded.total_ns / recorded.calls; }
  OpToRun to_run(const analyze::Profile& profile) const;
  std::string title() const { return op + " " + shape; }
};

// Those with the most time first.
std::vector<Case> cases_of(const analyze::Profile& profile);

// Empty if the case can be run. A capture may come from anyone, so only ops are run whose parameters are plain numbers,
// and whose inputs opscope knows how to make up.
std::string why_not_runnable(const OpToRun& op);

}  // namespace opscope::rerun
