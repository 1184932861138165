#include "analyze/profile/profile.h"

#include <fmt/format.h>

namespace opscope::analyze {

std::string Profile::stage_name(const Stage& stage) const {
  const uint32_t number = number_of(stage.context);
  return number && has_several_contexts() ? fmt::format("{} of context {}", stage.phase.name(), number)
                                          : stage.phase.name();
}

double Profile::median_over_mean(const OpTotal& total) const {
  const model::OpGroup& group = group_of(total);
  if (!total.cost || total.sampled_ns == 0 || group.stated_work || catalog.graphs[group.graph].has_varying_shapes)
    return 1;
  return total.durations_ns.median() * static_cast<double>(total.samples) / static_cast<double>(total.sampled_ns);
}

Profile Profile::only(uint32_t stage) const {
  Profile alone(owned_catalog);
  alone.filter = filter;
  alone.filter.phases = {stages[stage].phase};
  alone.survey = survey;
  alone.context_numbers = context_numbers;
  alone.used_contexts = used_contexts;
  alone.has_exact_percentiles = has_exact_percentiles;
  Stage& kept = alone.stages.emplace_back(stages[stage]);
  alone.rows_ns = kept.rows_ns;
  for (uint32_t& index : kept.totals) {
    alone.totals.emplace_back(totals[index]).stage = 0;
    index = static_cast<uint32_t>(alone.totals.size() - 1);
  }
  for (uint32_t& index : kept.copies) {
    alone.copies.emplace_back(copies[index]).stage = 0;
    index = static_cast<uint32_t>(alone.copies.size() - 1);
  }
  for (const WholeGraph& graph : whole_graphs) {
    if (graph.stage == stage) alone.whole_graphs.push_back({0, graph.splits});
  }
  return alone;
}

}  // namespace opscope::analyze
