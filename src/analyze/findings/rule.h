// What a rule is given to judge.
#pragma once

#include <fmt/format.h>

#include "analyze/naming/names.h"
#include "analyze/naming/program.h"
#include "analyze/profile/has.h"
#include "analyze/profile/roofs.h"
#include "table/table.h"
#include "table/units.h"

namespace opscope::analyze {

// One stage of a profile.
struct Evidence {
  const Profile& profile;
  const model::Catalog& catalog;
  uint32_t stage_index;
  const Stage& stage;
  std::vector<const OpTotal*> totals;  // the stage's
  const std::vector<std::optional<Floor>>& floors;

  double total_ns() const { return static_cast<double>(stage.total_ns); }
  // `43.0% of decode`. With a draft model it names its whole, which the table of phases does not show.
  std::string share_of_stage(double ns) const;
  const std::optional<Floor>& floor_of(const OpTotal& total) const {
    return floors[static_cast<size_t>(&total - profile.totals.data())];
  }
  const model::Graph& graph_of(const OpTotal& total) const { return catalog.graphs[profile.group_of(total).graph]; }
  const model::Tensor& node_of(const OpTotal& total) const { return main_node(catalog, profile.group_of(total)); }
  bool multiplies_weights(const OpTotal& total) const {
    return total.cost && total.cost->weight_bytes > 0 && is_matrix_product(catalog, node_of(total));
  }
  const model::Process& process() const { return catalog.run.processes[stage.process]; }
  Program program() const { return Program(process(), &catalog.run); }
};

using Verdict = std::optional<Finding>;

#define STAGE_RULE(function, needs) Verdict function(const Evidence& evidence);
#define RUN_RULE(function, needs) Verdict function(const Profile& profile);
#include "analyze/findings/rule_list.inc"
#undef STAGE_RULE
#undef RUN_RULE

// The questions by which a rule states what a stage must have.
namespace stage_has {

// Batches or graphs one by one, and enough of them to be more than start-up and noise: a phase other than loading and
// warming up, of at least 50 ms and 2% of the rows' time. The shortest fixtures therefore have no finding.
bool steps(const Profile& profile, const Stage& stage);
// Those, with every moment accounted for, and so with buffers, threads and the driver's calls.
bool all_its_time(const Profile& profile, const Stage& stage);
// Enough steps, or else ops that someone chose to time.
bool telling_ops(const Profile& profile, const Stage& stage);

}  // namespace stage_has

// The requests of one context.
struct Served {
  const Profile& profile;
  uint32_t number;
  const RequestTotals& totals;
  const model::Context& context;
  Program program;

  // `43.0% of the requests' time`.
  std::string share_of_requests(int64_t ns) const;
  // Whether a cost is worth a finding: a fifth of the requests' time, and more than start-up and noise.
  bool matters(int64_t ns) const;
};

// The costliest verdict on any context.
Verdict judge_contexts(const Profile& profile, Verdict (*judge)(const Served& served));

// `cost_ns` is the time at stake, by which findings are ranked.
inline Finding finding(std::string id, double cost_ns, std::string text, std::string advice) {
  return {std::move(id), std::move(text), std::move(advice),
          cost_ns > 0 && cost_ns < 9e18 ? static_cast<int64_t>(cost_ns) : 0};
}

}  // namespace opscope::analyze
