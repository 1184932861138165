#include "analyze/pieces/op_sums.h"

#include <fmt/format.h>

#include <utility>

#include "analyze/devices/critical_path.h"
#include "analyze/naming/names.h"

namespace opscope::analyze {
namespace {

using model::kNone;

KernelTotal& kernel_total_of(OpTotal& total, model::StringId name, model::Method method) {
  const auto found = std::ranges::find(total.kernels, name, &KernelTotal::name);
  return found == total.kernels.end() ? total.kernels.emplace_back(KernelTotal{name, method}) : *found;
}

class OpSummer {
 public:
  OpSummer(const Selection& selection, const Wanted& wanted)
      : selection_(selection), trace_(selection.trace), wanted_(wanted) {
    sums_.of_step.resize(selection.timeline.steps.size());
  }

  OpSums run() {
    for (const model::Split& split : trace_.splits) ++splits_of_graph_[{split.graph, selection_.stage_of(split)}];
    sums_.totals.reserve(trace_.groups.size());
    for (const model::Split& split : trace_.splits) {
      if (selection_.stage_of(split) != kNone && split.has_ops) add_split(split);
    }
    for (const model::Split& split : trace_.splits) {
      const uint32_t step = selection_.timeline.step_of[split.span];
      if (!split.has_ops && step != kNone) sums_.of_step[step].reset();
    }
    for (OpTotal& total : sums_.totals) {
      const model::OpGroup& group = trace_.groups[total.group];
      const auto [experts, keys] = roles_[static_cast<size_t>(&total - sums_.totals.data())].used;
      if (experts > 0 || keys.in_all > 0) {
        total.cost =
            cost_of(trace_, group, {experts / total.calls, {keys.per_query / total.calls, keys.in_all / total.calls}});
      }
      if (total.cost) total.cost = total.cost->times(total.calls);
      total.result_bytes = result_bytes_of(trace_, group).value_or(0) * total.calls;
    }
    for (const auto& [cohort, shares] : shares_of_cohort_) {
      for (size_t name = 0; name < shares.size(); ++name) {
        if (shares[name].sum > 0) sums_.shares[{cohort, sums_.op_names[name]}] = shares[name];
      }
    }
    if (!wanted_.ops_of_steps) sums_.op_names.clear();
    return std::move(sums_);
  }

 private:
  // What a step's sums need to know of a total.
  struct Role {
    bool multiplies_weights = false;
    bool attends_to_cache = false;
    uint32_t name = 0;
    LiveKeys stored_keys;  // in its view of the cache
    Occupancy used;        // summed over the calls
  };

  void add_split(const model::Split& split) {
    const uint32_t stage = selection_.stage_of(split);
    const uint32_t cohort = selection_.cohort_of(split);
    const uint32_t step = selection_.timeline.step_of[split.span];
    const std::span<double> work_ns = work_of_threads(stage, split);
    const std::vector<uint32_t> thread_totals = wanted_.threads ? thread_totals_of(split) : std::vector<uint32_t>();
    OpsOfStep& of_step = sums_.of_step[step] ? *sums_.of_step[step] : sums_.of_step[step].emplace();
    const size_t like_splits = splits_of_graph_[{split.graph, stage}];
    double ops_ns = 0;
    double weight_products_ns = 0;
    const uint64_t key = uint64_t{stage} << 32 | cohort;
    const bool is_filtered = selection_.filter.picks_rows() || selection_.filter.limits_time();
    const bool is_plain = split.timed_threads == 0 && trace_.kernel_runs.empty() && trace_.inner_times.empty();
    const model::Weight weight = split.weight;
    const bool wants_names = wanted_.ops_of_steps || cohort != kNone;
    const bool has_cold_calls = selection_.cold_calls.ns_of(split) > 0;
    const std::vector<int64_t> path_ns = split.has_parallel_ops ? path_ns_of_ops(split) : std::vector<int64_t>();
    for (const model::Span& op : trace_.ops_of(split)) {
      if (is_filtered && !selection_.admits(op)) continue;
      const uint32_t index = numbering_.number_of(op.group(), key);
      if (index == roles_.size()) [[unlikely]]
        start_total(op, split).durations_ns.reserve(split.graph == kNone ? 1 : like_splits);
      OpTotal& total = sums_.totals[index];
      int64_t warm_ns = op.duration_ns;
      if (has_cold_calls) [[unlikely]] {
        const int64_t cold_ns = selection_.cold_calls.ns_of(op);
        warm_ns -= cold_ns;
        total.cold_ns += static_cast<double>(cold_ns);
        of_step.total_ns += static_cast<double>(cold_ns);
      }
      add_op(op.start_ns, warm_ns, weight, total);
      if (!path_ns.empty()) [[unlikely]]
        total.beside_path_ns +=
            static_cast<double>(std::max<int64_t>(warm_ns - path_ns[trace_.ops.id_of(op) - split.first_op], 0));
      if (op.experts > 0 || roles_[index].attends_to_cache) add_occupancy(op, split, roles_[index]);
      if (!is_plain) add_parts_of_op(op, warm_ns, split, work_ns, total);
      if (wanted_.threads) add_to_threads(op, warm_ns, split, thread_totals);
      const auto duration_ns = static_cast<double>(warm_ns);
      ops_ns += duration_ns;
      weight_products_ns += roles_[index].multiplies_weights ? duration_ns : 0;
      if (wants_names) ns_by_name_[roles_[index].name] += duration_ns;
    }
    if (wants_names) add_by_name(cohort, ops_ns, of_step);
    of_step.total_ns += ops_ns;
    of_step.weight_products_ns += weight_products_ns;
    if (const auto& marked = selection_.timeline.steps[step].marked)
      sums_.marked_phase_ns[{*marked, cohort}] += split.weight.time * ops_ns;
  }

  std::vector<int64_t> path_ns_of_ops(const model::Split& split) const {
    std::vector<int64_t> path_ns(split.op_count);
    for (const PathStretch& stretch : path_within(trace_, split)) {
      if (stretch.work) path_ns[trace_.ops.id_of(*stretch.work) - split.first_op] = stretch.duration_ns();
    }
    return path_ns;
  }

  void add_by_name(uint32_t cohort, double ops_ns, OpsOfStep& of_step) {
    if (wanted_.ops_of_steps) of_step.ns_by_name.resize(ns_by_name_.size());
    std::vector<ShareSums>* shares = cohort != kNone && ops_ns > 0 ? &shares_of_cohort_[cohort] : nullptr;
    if (shares) shares->resize(ns_by_name_.size());
    for (size_t name = 0; name < ns_by_name_.size(); ++name) {
      const double ns = std::exchange(ns_by_name_[name], 0);
      if (wanted_.ops_of_steps) of_step.ns_by_name[name] += ns;
      if (shares && ns > 0) (*shares)[name].add({ns / ops_ns, ns * ns / (ops_ns * ops_ns)});
    }
  }

  // Its cost is that of one call until the end.
  [[gnu::noinline]] OpTotal& start_total(const model::Span& op, const model::Split& split) {
    const model::OpGroup& group = trace_.groups[op.group()];
    const bool wait_known = split.timed_threads > 0 || split.threads == 1 || op.method == model::Method::kKernelTrace;
    OpTotal& total =
        sums_.totals.emplace_back(OpTotal{op.group(), selection_.stage_of(split), selection_.cohort_of(split),
                                          split.threads, wait_known, split.on_device, op.method});
    total.cost = cost_of(trace_, group);
    Role& role = roles_.emplace_back();
    role.multiplies_weights =
        total.cost && total.cost->weight_bytes > 0 && is_matrix_product(trace_, main_node(trace_, group));
    role.attends_to_cache = selection_.attends_to_cache(op.group());
    const model::Tensor* keys = trace_.graphs[group.graph].source(main_node(trace_, group), 1);
    if (role.attends_to_cache && keys) {
      const auto positions = static_cast<double>(keys->shape[1]);
      role.stored_keys = {positions, positions * static_cast<double>(keys->shape[3])};
    }
    if (split.samples_threads) total.thread_sample.emplace();
    if (!wanted_.ops_of_steps && total.cohort == kNone) return total;
    const auto [entry, is_new] = names_.try_emplace(op_name(trace_, group), names_.size());
    if (is_new) sums_.op_names.push_back(entry->first);
    ns_by_name_.resize(names_.size());
    role.name = entry->second;
    return total;
  }

  static void add_op(int64_t start_ns, int64_t duration_ns, model::Weight weight, OpTotal& total) {
    ++total.samples;
    total.sampled_ns += std::min(duration_ns, INT64_MAX / 2 - total.sampled_ns);
    total.calls += weight.calls;
    total.total_ns += weight.time * static_cast<double>(duration_ns);
    total.least_ns = std::min(total.least_ns, duration_ns);
    total.first_start_ns = std::min(total.first_start_ns, start_ns);
    total.durations_ns.add(static_cast<float>(duration_ns), weight.calls);
  }

  // The cost is worked out from the mean, so each call's keys are limited here, as the cost of that call would be.
  void add_occupancy(const model::Span& op, const model::Split& split, Role& role) const {
    const Occupancy used = selection_.occupancy_of(op, split);
    role.used.experts += split.weight.calls * used.experts;
    for (const auto keys : {&LiveKeys::per_query, &LiveKeys::in_all}) {
      const double stored = role.stored_keys.*keys;
      role.used.keys.*keys += split.weight.calls * (used.keys.*keys > 0 ? std::min(used.keys.*keys, stored) : stored);
    }
  }

  static double warm_share_of(const model::Span& op, int64_t warm_ns) {
    return warm_ns == op.duration_ns ? 1 : static_cast<double>(warm_ns) / static_cast<double>(op.duration_ns);
  }

  // Its threads, its kernels, and what ran within it. Those of a cold call shrink with it.
  void add_parts_of_op(const model::Span& op, int64_t warm_ns, const model::Split& split, std::span<double> work_ns,
                       OpTotal& total) {
    const double warm_share = warm_share_of(op, warm_ns);
    float wait_ns = trace_.kernel_runs.empty() ? 0 : add_kernel_runs(op, warm_share, split, total);
    const std::span<const model::ThreadTime> threads = trace_.threads_of(split, op);
    float all_work_ns = 0;
    float most_work_ns = 0;
    for (size_t thread = 0; thread < threads.size(); ++thread) {
      wait_ns += threads[thread].wait_ns;
      work_ns[thread] += warm_share * threads[thread].work_ns;
      all_work_ns += threads[thread].work_ns;
      most_work_ns = std::max(most_work_ns, threads[thread].work_ns);
    }
    if (threads.size() > 1) {
      total.balance.add({1, static_cast<double>(warm_ns),
                         warm_share * all_work_ns / static_cast<double>(threads.size()), warm_share * most_work_ns});
    }
    const model::InnerTime inner = trace_.inner_time_of(op);
    const double mean_wait_ns = std::min<double>(wait_ns / static_cast<float>(std::max(split.timed_threads, 1U)),
                                                 static_cast<double>(op.duration_ns));
    total.wait_ns += warm_share * split.weight.time * mean_wait_ns;
    if (total.thread_sample && !threads.empty())
      total.thread_sample->add({1, static_cast<double>(warm_ns), warm_share * mean_wait_ns});
    total.compile_ns += static_cast<double>(inner.compile_ns);
    total.nested_ns += static_cast<double>(inner.ops_ns);
  }

  // Returns for how long none of the op's kernels ran. Neighbouring kernels may overlap.
  float add_kernel_runs(const model::Span& op, double warm_share, const model::Split& split, OpTotal& total) {
    const std::span<const model::Span> runs = trace_.kernel_runs_of(op);
    float gaps_ns = 0;
    int64_t busy_until_ns = runs.empty() ? 0 : runs.front().start_ns;
    for (const model::Span& run : runs) {
      gaps_ns += static_cast<float>(std::max<int64_t>(run.start_ns - busy_until_ns, 0));
      busy_until_ns = std::max(busy_until_ns, run.end_ns());
      if (!wanted_.kernels) continue;
      KernelTotal& kernel = kernel_total_of(total, trace_.kernels[run.kernel()].name, run.method);
      const double warm_ns = warm_share * static_cast<double>(run.duration_ns);
      const double ns = split.weight.time * warm_ns;
      kernel.calls += split.weight.calls;
      kernel.total_ns += ns;
      kernel.ns_of_launch[run.kernel()] += ns;
      kernel.durations_ns.add(static_cast<float>(warm_ns), split.weight.calls);
      const uint32_t place = trace_.kernel_runs.id_of(run);
      const auto queued = std::ranges::lower_bound(trace_.queueing, place, {}, &model::Queueing::kernel_run);
      if (queued == trace_.queueing.end() || queued->kernel_run != place) continue;
      ++kernel.queued_runs;
      kernel.until_submitted_ns += static_cast<double>(queued->submitted_ns - queued->queued_ns);
      kernel.until_start_ns += static_cast<double>(run.start_ns - queued->queued_ns);
    }
    return gaps_ns;
  }

  std::span<double> work_of_threads(uint32_t stage, const model::Split& split) {
    if (split.timed_threads == 0) return {};
    return sums_.thread_work_ns.try_emplace({stage, split.timed_threads}, split.timed_threads).first->second;
  }

  std::vector<uint32_t> thread_totals_of(const model::Split& split) {
    std::vector<uint32_t> totals;
    if (split.op_count == 0 || (split.samples_threads && split.timed_threads == 0)) return totals;
    const model::Span& op = trace_.ops[split.first_op];
    const model::Track& track = trace_.tracks[op.track];
    // Only where ggml computed a known graph on the host does a team of threads share each op.
    const bool has_team = !track.on_device && split.graph != kNone && !trace_.groups[op.group()].stated_work;
    for (uint32_t thread = 0; thread < std::max(split.timed_threads, 1U); ++thread) {
      std::string name = has_team ? fmt::format("thread {}", thread) : trace_.strings[track.name];
      if (trace_.run.processes.size() > 1)
        name += fmt::format(" of process {}", trace_.run.processes[track.process].pid);
      ThreadTotal like{name, trace_.strings[split.backend], selection_.cohort_of(split), op.method};
      if (split.samples_threads) {
        like.cohort = kNone;
        like.sampled_team = {selection_.stage_of(split), split.threads};
      }
      const auto [entry, is_new] = threads_.try_emplace(like.key(), sums_.threads.size());
      if (is_new) sums_.threads.push_back(std::move(like));
      ThreadTotal& total = sums_.threads[totals.emplace_back(entry->second)];
      if ((split.timed_threads > 0 || split.threads == 1) && !total.wait_ns) total.wait_ns = 0;
    }
    return totals;
  }

  void add_to_threads(const model::Span& op, int64_t warm_ns, const model::Split& split,
                      const std::vector<uint32_t>& totals) {
    const double warm_share = warm_share_of(op, warm_ns);
    const std::span<const model::ThreadTime> times = trace_.threads_of(split, op);
    for (size_t thread = 0; thread < totals.size(); ++thread) {
      ThreadTotal& total = sums_.threads[totals[thread]];
      const float duration_ns = times.empty() ? static_cast<float>(op.duration_ns - trace_.inner_time_of(op).ops_ns)
                                              : times[thread].work_ns + times[thread].wait_ns;
      total.calls += split.weight.calls;
      total.total_ns += split.weight.time * warm_share * duration_ns;
      total.cold_ns += (1 - warm_share) * duration_ns;
      total.durations_ns.add(duration_ns);
      if (times.empty()) continue;
      total.wait_ns = total.wait_ns.value_or(0) + warm_share * times[thread].wait_ns;
      total.cold_wait_ns += (1 - warm_share) * times[thread].wait_ns;
    }
  }

  const Selection& selection_;
  const model::Trace& trace_;
  const Wanted& wanted_;
  OpSums sums_;
  GroupNumbering numbering_;
  std::map<std::pair<uint32_t, uint32_t>, size_t> splits_of_graph_;  // and stage
  std::vector<Role> roles_;                                          // for each total
  std::map<std::string, uint32_t> names_;
  std::vector<double> ns_by_name_;  // of the split at hand
  std::map<uint32_t, std::vector<ShareSums>> shares_of_cohort_;
  std::map<decltype(ThreadTotal().key()), uint32_t> threads_;
};

}  // namespace

void OpTotal::add(const OpTotal& other, model::Weight weight) {
  if (samples == 0) cost = Cost();
  if (cost && other.cost) cost->add(other.cost->enlarged(weight.size).times(weight.calls));
  if (!other.cost) cost.reset();
  samples += other.samples;
  sampled_ns += std::min(other.sampled_ns, INT64_MAX / 2 - sampled_ns);
  calls += weight.calls * other.calls;
  total_ns += weight.time * other.total_ns;
  wait_ns += weight.time * other.wait_ns;
  if (other.thread_sample) (thread_sample ? *thread_sample : thread_sample.emplace()).add(*other.thread_sample);
  balance.add(other.balance);
  compile_ns += other.compile_ns;
  nested_ns += other.nested_ns;
  beside_path_ns += weight.time * other.beside_path_ns;
  cold_ns += other.cold_ns;
  result_bytes += weight.calls * weight.size * other.result_bytes;
  least_ns = std::min(least_ns, other.least_ns);
  first_start_ns = std::min(first_start_ns, other.first_start_ns);
  durations_ns.merge(other.durations_ns, weight.calls);
  for (const KernelTotal& added : other.kernels) {
    KernelTotal& kernel = kernel_total_of(*this, added.name, added.method);
    kernel.calls += weight.calls * added.calls;
    kernel.total_ns += weight.time * added.total_ns;
    kernel.durations_ns.merge(added.durations_ns, weight.calls);
    for (const auto& [launch, ns] : added.ns_of_launch) kernel.ns_of_launch[launch] += weight.time * ns;
    kernel.queued_runs += added.queued_runs;
    kernel.until_submitted_ns += added.until_submitted_ns;
    kernel.until_start_ns += added.until_start_ns;
  }
}

void ThreadTotal::add(const ThreadTotal& other, model::Weight weight) {
  calls += weight.calls * other.calls;
  total_ns += weight.time * other.total_ns;
  if (other.wait_ns) wait_ns = wait_ns.value_or(0) + weight.time * *other.wait_ns;
  cold_ns += other.cold_ns;
  cold_wait_ns += other.cold_wait_ns;
  durations_ns.merge(other.durations_ns, weight.calls);
}

void OpSums::condense() {
  for (OpTotal& total : totals) {
    total.durations_ns.condense();
    for (KernelTotal& kernel : total.kernels) kernel.durations_ns.condense();
  }
  for (ThreadTotal& thread : threads) thread.durations_ns.condense();
}

OpSums sum_ops(const Selection& selection, const Wanted& wanted) { return OpSummer(selection, wanted).run(); }

std::optional<double> result_bytes_of(const model::Catalog& catalog, const model::OpGroup& group) {
  if (group.stated_result_bytes) return group.stated_result_bytes;
  const model::Tensor& result = catalog.graphs[group.graph].tensors[group.nodes.back()];
  return result.shape_unknown || result.bytes() == 0 ? std::nullopt : std::optional(result.bytes());
}

}  // namespace opscope::analyze
