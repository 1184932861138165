// The sums over the ops of one piece. This is the only place that a report visits every op.
#pragma once

#include "analyze/cost/cost.h"
#include "analyze/pieces/sampling_error.h"
#include "analyze/pieces/selection.h"
#include "base/distribution.h"

namespace opscope::analyze {

// What to gather beyond that which every report needs. Each costs time or memory.
struct Wanted {
  bool ops = true;  // without them, only steps, splits and copies are known
  bool threads = false;
  bool kernels = false;
  bool ops_of_steps = false;
  bool nested_stacks = false;
  bool page_series = false;
  bool all_requests = false;
  size_t longest_runs = 0;

  bool operator==(const Wanted&) const = default;
  void add(const Wanted& more) {
    for (const auto flag : {&Wanted::ops, &Wanted::threads, &Wanted::kernels, &Wanted::ops_of_steps,
                            &Wanted::nested_stacks, &Wanted::page_series, &Wanted::all_requests})
      this->*flag = this->*flag || more.*flag;
    longest_runs = std::max(longest_runs, more.longest_runs);
  }
};

// The runs of one op's kernels that share a name.
struct KernelTotal {
  model::StringId name{};
  model::Method method = model::Method::kKernelTrace;
  double calls = 0;
  double total_ns = 0;
  base::Distribution durations_ns = {};
  std::map<uint32_t, double> ns_of_launch = {};  // by the kernel's id
  // Over the runs whose way through the driver is known.
  double queued_runs = 0;
  double until_submitted_ns = 0;
  double until_start_ns = 0;
};

// The calls of an op in which every thread was timed, where that is only done for a sample. It is never scaled.
struct ThreadSample {
  double calls = 0;
  double op_ns = 0;
  double wait_ns = 0;  // on average over the threads

  void add(const ThreadSample& other) { *this = {calls + other.calls, op_ns + other.op_ns, wait_ns + other.wait_ns}; }
};

// How evenly the threads shared the calls in which each of them was timed. It is never scaled.
struct ThreadBalance {
  double calls = 0;
  double op_ns = 0;
  double mean_work_ns = 0;
  double most_work_ns = 0;  // of whichever thread had the most in each call

  void add(const ThreadBalance& other) {
    *this = {calls + other.calls, op_ns + other.op_ns, mean_work_ns + other.mean_work_ns,
             most_work_ns + other.most_work_ns};
  }
};

// All runs of one op group in one stage. In a profile, counts and times are scaled up where splits were sampled.
struct OpTotal {
  model::GroupId group = 0;
  uint32_t stage = 0;
  uint32_t cohort = model::kNone;  // whose weight is yet to be applied
  uint32_t threads = 0;
  bool wait_known = false;
  bool on_device = false;
  model::Method method = model::Method::kHostClock;
  const model::OpTally* tally = nullptr;  // if a file gave it with no timeline

  // Every op adds to these, so they lie together.
  int64_t samples = 0;
  int64_t sampled_ns = 0;
  double calls = 0;
  double total_ns = 0;
  int64_t least_ns = INT64_MAX;
  int64_t first_start_ns = INT64_MAX;
  base::Distribution durations_ns = {};

  double wait_ns = 0;  // at barriers, on average over the threads; or between an op's kernels
  std::optional<ThreadSample> thread_sample = {};  // if there is one, `wait_ns` is worked out from it at the end
  ThreadBalance balance = {};
  double compile_ns = 0;
  double cold_ns = 0;                     // that cold calls took beyond the usual. It is in none of the other times
  double nested_ns = 0;                   // in the ops within it
  double beside_path_ns = 0;              // for which it ran beside the critical path of its split
  double path_ns = 0;                     // on the critical path of a stage with devices; only in a profile
  std::optional<Cost> cost = {};          // of all the calls; its bytes are NaN where a file gives shapes and no types
  double result_bytes = 0;                // likewise; 0 if not known
  std::vector<KernelTotal> kernels = {};  // if they are wanted, and were timed one by one

  // The time in which it did its own work.
  double self_ns() const { return total_ns - (wait_known ? wait_ns : 0) - compile_ns - nested_ns; }
  // With the same identity, and no runs.
  OpTotal emptied() const { return {group, stage, cohort, threads, wait_known, on_device, method}; }
  void add(const OpTotal& other, model::Weight weight);
};

using Team = std::pair<uint32_t, uint32_t>;  // a stage, and a number of threads

// One thread's share of ops. Threads go by ggml's numbers, since it may start new ones for every graph.
struct ThreadTotal {
  std::string name;
  std::string backend;
  uint32_t cohort = model::kNone;
  model::Method method = model::Method::kHostClock;
  std::optional<Team> sampled_team =
      {};  // if only some splits had their threads timed, all of which it is to stand for
  double calls = 0;
  double total_ns = 0;
  std::optional<double> wait_ns = {};
  // What cold calls took beyond the usual. It happened once, so it is kept out of the times above, which are scaled.
  double cold_ns = 0;
  double cold_wait_ns = 0;
  base::Distribution durations_ns = {};

  auto key() const { return std::tuple(name, backend, cohort, method, sampled_team); }
  void add(const ThreadTotal& other, model::Weight weight);
};

// Of a step all of whose ops were timed.
struct OpsOfStep {
  double total_ns = 0;  // cold calls included
  double weight_products_ns = 0;
  std::vector<double> ns_by_name;  // if they are wanted
};

struct OpSums {
  std::vector<OpTotal> totals;  // in order of their first op
  std::vector<ThreadTotal> threads;
  std::map<Team, std::vector<double>> thread_work_ns;  // the time for which each thread worked
  OpShares shares;
  std::map<std::pair<Phase, uint32_t>, double> marked_phase_ns;  // by the phase that the program marked, and cohort
  std::vector<std::string> op_names;
  std::vector<std::optional<OpsOfStep>> of_step;

  // Makes every distribution a histogram.
  void condense();
};

OpSums sum_ops(const Selection& selection, const Wanted& wanted);

// Of one run. Nothing if it is not known.
std::optional<double> result_bytes_of(const model::Catalog& catalog, const model::OpGroup& group);

}  // namespace opscope::analyze
