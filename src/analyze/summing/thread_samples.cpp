#include "analyze/summing/thread_samples.h"

namespace opscope::analyze {

std::map<Team, TeamWeight> scale_up_thread_samples(const model::Catalog& catalog, std::vector<OpTotal>& totals,
                                                   std::span<const ThreadTotal> threads) {
  // A graph whose threads were never timed takes its waits from the same node in the other graphs of its family.
  const auto node_of = [&](const OpTotal& total) {
    const model::OpGroup& group = catalog.groups[total.group];
    return std::tuple(total.stage, total.threads, catalog.graphs[group.graph].family, group.nodes.front());
  };
  std::map<decltype(node_of(OpTotal())), ThreadSample> of_node;
  std::map<Team, std::pair<ThreadSample, ThreadSample>> sampled_and_all;
  for (const OpTotal& total : totals) {
    if (!total.thread_sample) continue;
    if (total.thread_sample->calls > 0) of_node[node_of(total)].add(*total.thread_sample);
    auto& [sampled, all] = sampled_and_all[{total.stage, total.threads}];
    sampled.add(*total.thread_sample);
    all.add({total.calls, total.total_ns});
  }
  for (OpTotal& total : totals) {
    if (!total.thread_sample) continue;
    const ThreadSample& sample = total.thread_sample->calls > 0 ? *total.thread_sample : of_node[node_of(total)];
    total.wait_known = sample.calls > 0;
    total.wait_ns = sample.op_ns > 0 ? total.total_ns * sample.wait_ns / sample.op_ns : 0;
    sampled_and_all[{total.stage, total.threads}].second.wait_ns += total.wait_ns;
  }
  std::map<Team, double> mean_wait_ns;
  for (const ThreadTotal& thread : threads) {
    if (const std::optional<Team> team = thread.sampled_team)
      mean_wait_ns[*team] += thread.wait_ns.value_or(0) / std::max(team->second, 1U);
  }
  std::map<Team, TeamWeight> weights;
  for (const auto& [team, sums] : sampled_and_all) {
    const auto& [sampled, all] = sums;
    if (sampled.op_ns <= 0) continue;
    const double time = all.op_ns / sampled.op_ns;
    const double wait_ns = mean_wait_ns[team];
    weights[team] = {{all.calls / sampled.calls, time}, wait_ns > 0 ? all.wait_ns / (time * wait_ns) : 1};
  }
  return weights;
}

}  // namespace opscope::analyze
