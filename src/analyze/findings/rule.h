// What a rule is given to judge.
#pragma once

#include <fmt/core.h>

#include "analyze/names.h"
#include "analyze/roofs.h"
#include "analyze/table.h"
#include "analyze/units.h"

namespace opscope::analyze {

struct Evidence {
  const Profile& profile;
  const model::Trace& trace;
  uint32_t stage_index;
  const Stage& stage;
  std::vector<const OpTotal*> totals;  // the stage's
  const std::vector<std::optional<Floor>>& floors;

  double total_ns() const { return static_cast<double>(stage.total_ns); }
  // `43.0% of decode`.
  std::string share_of_stage(double ns) const {
    return format_share(ns / total_ns()) + " of " + profile.stage_name(stage);
  }
  const std::optional<Floor>& floor_of(const OpTotal& total) const {
    return floors[static_cast<size_t>(&total - profile.totals.data())];
  }
  const model::Graph& graph_of(const OpTotal& total) const { return trace.graphs[profile.group_of(total).graph]; }
  const model::Tensor& node_of(const OpTotal& total) const { return main_node(trace, profile.group_of(total)); }
  bool multiplies_weights(const OpTotal& total) const {
    return total.cost && total.cost->weight_bytes > 0 && is_matrix_product(trace, node_of(total));
  }
  const model::Process& process() const {
    return trace.run.processes[trace.tracks[trace.spans[profile.timeline.steps[stage.steps[0]].span].track].process];
  }
  // llama-bench spells some switches differently from the other programs.
  std::string flag(std::string_view usual, std::string_view in_bench) const;
};

using Verdict = std::optional<Finding>;

Verdict bandwidth_bound(const Evidence& evidence);
Verdict below_roof(const Evidence& evidence);
Verdict cpu_fallback(const Evidence& evidence);
Verdict room_on_device(const Evidence& evidence);
Verdict copy_bound(const Evidence& evidence);
Verdict idle_gpu(const Evidence& evidence);
Verdict cuda_graphs_off(const Evidence& evidence);
Verdict cuda_graphs_recaptured(const Evidence& evidence);
Verdict barrier_wait(const Evidence& evidence);
Verdict busy_cores(const Evidence& evidence);
Verdict attention_at_depth(const Evidence& evidence);
Verdict page_faults(const Evidence& evidence);
Verdict slowing_down(const Evidence& evidence);
Verdict slow_layer(const Evidence& evidence);

inline Finding finding(std::string id, double cost_ns, std::string text, std::string advice) {
  return {std::move(id), std::move(text), std::move(advice),
          cost_ns > 0 && cost_ns < 9e18 ? static_cast<int64_t>(cost_ns) : 0};
}

}  // namespace opscope::analyze
