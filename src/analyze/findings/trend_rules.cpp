// Ops against themselves: deeper in the context, and in other layers.
#include <algorithm>

#include "analyze/findings/advice.h"
#include "analyze/profile/context_facts.h"
#include "base/statistics.h"

namespace opscope::analyze {

Verdict attention_at_depth(const Evidence& evidence) {
  constexpr int64_t kDeep = 1024;
  double attention_ns = 0;
  const OpTotal* largest = nullptr;
  for (const OpTotal* total : evidence.totals) {
    if (!is_attention(evidence.catalog, evidence.graph_of(*total), evidence.node_of(*total))) continue;
    attention_ns += total->total_ns;
    if (!largest || total->total_ns > largest->total_ns) largest = total;
  }
  const std::optional<DepthRange> depths = evidence.stage.steps.depths;
  // Beside a fast device, much of the time is the host's, and building the mask grows with depth too.
  if (!largest || !depths || attention_ns < std::max(0.3 * evidence.stage.op_ns, 0.25 * evidence.total_ns()))
    return std::nullopt;
  const int64_t depth = depths->last + evidence.stage.steps.last_tokens;
  if (depth < kDeep) return std::nullopt;
  return finding("attention-at-depth", attention_ns,
                 fmt::format("Attention takes {}, at depths of up to {} tokens.", evidence.share_of_stage(attention_ns),
                             format_count(static_cast<double>(depth))),
                 advice_on_attention(evidence, *largest));
}

Verdict slow_layer(const Evidence& evidence) {
  constexpr size_t kLeastTwins = 4;
  constexpr double kSlower = 1.5;
  struct Products {
    std::map<std::string, double> calls_of_shape;
    double total_ns = 0;
    double fastest_ns = 0;  // had every op always run at its best, which a hiccup or a cold start cannot change
  };
  if (evidence.stage.graphs < 8) return std::nullopt;
  std::map<Layer, Products> layers;
  for (const OpTotal* total : evidence.totals) {
    const model::OpGroup& group = evidence.profile.group_of(*total);
    const Layer* place = evidence.profile.layer_of(group);
    if (!place || !evidence.multiplies_weights(*total)) continue;
    Products& layer = layers[*place];
    layer.calls_of_shape[evidence.catalog.strings[group.backend] + shape_name(evidence.catalog, group)] +=
        std::round(total->calls);
    layer.total_ns += total->total_ns;
    layer.fastest_ns += static_cast<double>(total->least_ns) * total->calls;
  }
  std::map<std::map<std::string, double>, std::vector<double>> fastest_of_twins;
  for (const auto& [place, layer] : layers) fastest_of_twins[layer.calls_of_shape].push_back(layer.fastest_ns);

  const std::string flags = evidence.program().spell_any({{Knob::kSpreadOverNuma, 0}, {Knob::kLockWeights, 0}});
  Verdict worst;
  for (const auto& [place, layer] : layers) {
    const std::vector<double>& twins = fastest_of_twins[layer.calls_of_shape];
    const double usual_ns = base::median(twins);
    const double excess_ns = layer.fastest_ns - usual_ns;
    if (twins.size() < kLeastTwins || layer.fastest_ns < kSlower * usual_ns || excess_ns < 0.01 * evidence.total_ns())
      continue;
    if (worst && excess_ns < static_cast<double>(worst->cost_ns)) continue;
    worst = finding(
        "slow-layer", excess_ns,
        fmt::format("The matrix products of {} take {} times as long as those of {} layers of the "
                    "same shapes, types and backend, which costs {}.",
                    place.title(), format_number(layer.fastest_ns / std::max(usual_ns, 1.0)), twins.size() - 1,
                    evidence.share_of_stage(excess_ns)),
        fmt::format(
            "`--by tensor --name '{}.*'` shows which. Its weights may lie on another NUMA node or be paged out.{}",
            place.stack.empty() ? "blk." + place.name() : place.name(), flags.empty() ? "" : " Try " + flags + "."));
    worst->layer = place.name();
  }
  return worst;
}

}  // namespace opscope::analyze
