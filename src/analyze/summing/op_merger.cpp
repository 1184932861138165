#include "analyze/summing/op_merger.h"

#include <utility>

#include "analyze/summing/thread_samples.h"

namespace opscope::analyze {
namespace {

using model::kNone;

// A file that gives ops no starts cannot say which phase they belong to, so they are in the general one.
void add_tallies(Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  const Filter& filter = profile.filter;
  if (catalog.tallies.empty() || (!filter.phases.empty() && std::ranges::count(filter.phases, Phase()) == 0)) return;
  std::vector<Stage>& stages = profile.stages;
  const auto stage = static_cast<uint32_t>(std::ranges::find(stages, Phase(), &Stage::phase) - stages.begin());
  if (stage == stages.size()) stages.emplace_back().graphs = catalog.tallied_graphs;
  for (const model::OpTally& tally : catalog.tallies) {
    const model::OpGroup& group = catalog.groups[tally.group];
    stages[stage].total_ns += stages[stage].steps.count() == 0 ? tally.total_ns : 0;
    if (filter.picks_rows() && !filter.admits(catalog, group)) continue;
    OpTotal& total = profile.totals.emplace_back(OpTotal{.group = tally.group,
                                                         .stage = stage,
                                                         .on_device = tally.on_device,
                                                         .method = model::Method::kImported,
                                                         .tally = &tally,
                                                         .calls = static_cast<double>(tally.calls),
                                                         .total_ns = static_cast<double>(tally.total_ns)});
    total.result_bytes = result_bytes_of(catalog, group).value_or(0) * total.calls;
    if (const auto cost = tally.is_copy ? std::nullopt : cost_of(catalog, group)) total.cost = cost->times(total.calls);
    for (const int64_t ns : tally.each_ns) total.durations_ns.add(static_cast<float>(ns));
  }
}

void add_to_stages(Profile& profile) {
  for (uint32_t index = 0; index < profile.totals.size(); ++index) {
    const OpTotal& total = profile.totals[index];
    Stage& stage = profile.stages[total.stage];
    stage.totals.push_back(index);
    if (total.tally && total.tally->is_copy) continue;
    stage.op_ns += total.total_ns - total.nested_ns;
    stage.cold_ns += total.cold_ns;
    stage.device_op_ns += total.on_device ? total.total_ns - total.wait_ns : 0;
    stage.op_count += profile.group_of(total).is_launched ? 0 : total.calls;
  }
}

}  // namespace

std::vector<uint32_t> OpMerger::add(const Selection& selection, const std::vector<uint32_t>& stages, OpSums& sums,
                                    Profile& profile) {
  std::vector<uint32_t> cohorts;
  for (Cohort cohort : selection.cohorts.all) {
    cohort.stage = stages[cohort.stage];
    cohort.backend = merger_.merged(cohort.backend);
    cohort.graph = merger_.merged(cohort.graph);
    const auto [entry, is_new] = known_cohorts_.try_emplace(cohort.key(), cohorts_.size());
    is_new ? cohorts_.push_back(cohort) : cohorts_[entry->second].add(cohort);
    cohorts.push_back(entry->second);
  }
  const auto merged_cohort = [&](uint32_t cohort) { return cohort == kNone ? kNone : cohorts[cohort]; };
  for (OpTotal& total : sums.totals) {
    total.stage = stages[total.stage];
    total.cohort = merged_cohort(total.cohort);
    add_total(total);
  }
  for (ThreadTotal& thread : sums.threads) {
    thread.cohort = merged_cohort(thread.cohort);
    if (thread.sampled_team) thread.sampled_team->first = stages[thread.sampled_team->first];
    const auto [entry, is_new] = known_threads_.try_emplace(thread.key(), threads_.size());
    is_new ? threads_.push_back(std::move(thread)) : threads_[entry->second].add(thread, {});
  }
  for (const auto& [key, added] : sums.shares) shares_[{cohorts[key.first], key.second}].add(added);
  for (const auto& [key, ns] : sums.marked_phase_ns) marked_phase_ns_[{key.first, merged_cohort(key.second)}] += ns;
  for (const auto& [key, added_ns] : sums.thread_work_ns) {
    std::vector<double>& work_ns = profile.stages[stages[key.first]].thread_work_ns[key.second];
    work_ns.resize(added_ns.size());
    std::ranges::transform(work_ns, added_ns, work_ns.begin(), std::plus());
  }
  return cohorts;
}

void OpMerger::add_total(OpTotal& total) {
  total.group = merger_.merged(total.group);
  for (KernelTotal& kernel : total.kernels) {
    kernel.name = merger_.merged(kernel.name);
    for (const auto& [launch, ns] : std::exchange(kernel.ns_of_launch, {}))
      kernel.ns_of_launch[merger_.merged(model::KernelId(launch))] += ns;
  }
  const uint32_t known = totals_of_group_.find(total.group, [&](uint32_t index) {
    return totals_[index].stage == total.stage && totals_[index].cohort == total.cohort;
  });
  if (known != base::Chains::kEnd) return totals_[known].add(total, {});
  totals_of_group_.add(total.group, static_cast<uint32_t>(totals_.size()));
  totals_.push_back(std::move(total));
}

void OpMerger::weigh_totals(Profile& profile) {
  const auto weight_of = [&](uint32_t cohort) {
    return cohort == kNone ? model::Weight() : profile.cohort_weights[cohort];
  };
  totals_of_group_ = {};
  profile.totals.reserve(totals_.size());
  for (; !totals_.empty(); totals_.pop_front()) {
    OpTotal& total = totals_.front();
    const model::Weight weight = weight_of(std::exchange(total.cohort, kNone));
    const uint32_t known =
        totals_of_group_.find(total.group, [&](uint32_t index) { return profile.totals[index].stage == total.stage; });
    const bool is_new = known == base::Chains::kEnd;
    if (is_new) totals_of_group_.add(total.group, static_cast<uint32_t>(profile.totals.size()));
    if (is_new && weight == model::Weight()) {
      profile.totals.push_back(std::move(total));
    } else {
      (is_new ? profile.totals.emplace_back(total.emptied()) : profile.totals[known]).add(total, weight);
    }
  }
  std::map<Team, TeamWeight> team_weights = scale_up_thread_samples(profile.catalog, profile.totals, threads_);
  for (const ThreadTotal& thread : threads_) {
    const auto [weight, of_waits] =
        thread.sampled_team ? team_weights[*thread.sampled_team] : TeamWeight{weight_of(thread.cohort)};
    // A team that was timed in all of its graphs is no sample.
    const std::optional<Team> team = weight.calls > 1 ? thread.sampled_team : std::nullopt;
    ThreadTotal& scaled =
        profile.threads.emplace_back(ThreadTotal{thread.name, thread.backend, kNone, thread.method, team});
    scaled.add(thread, weight);
    if (team && scaled.wait_ns) scaled.wait_ns = std::min(of_waits * *scaled.wait_ns, scaled.total_ns);
  }
  for (const auto& [key, ns] : marked_phase_ns_)
    profile.marked_phases[key.first].op_ns += weight_of(key.second).time * ns;
}

void OpMerger::finish(Profile& profile) {
  Weighting weighting = weigh(profile.catalog, cohorts_);
  for (size_t index = 0; index < cohorts_.size(); ++index) {
    const Cohort& cohort = cohorts_[index];
    Stage& stage = profile.stages[cohort.stage];
    if (weighting.is_untimed[index]) {
      stage.untimed_ns[cohort.backend] += cohort.passed_in_window_ns;
    } else {
      (cohort.on_device ? stage.device_splits : stage.host_splits).estimated += cohort.passed_over;
    }
  }
  profile.sampling_error = sampling_error(cohorts_, weighting.weights, shares_);
  profile.cohort_weights = std::move(weighting.weights);
  weigh_totals(profile);
  add_tallies(profile);
  add_to_stages(profile);
}

}  // namespace opscope::analyze
