// Ops against themselves: deeper in the context, and in other layers.
#include <algorithm>

#include "analyze/findings/rule.h"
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
  if (!largest || !depths || attention_ns < std::max(0.4 * evidence.stage.op_ns, 0.25 * evidence.total_ns()))
    return std::nullopt;
  const int64_t depth = depths->last + evidence.stage.steps.last_tokens;
  if (depth < kDeep) return std::nullopt;
  const bool flash = evidence.catalog.strings[evidence.node_of(*largest).op] == "FLASH_ATTN_EXT";
  const bool try_without = flash && !largest->on_device && evidence.stage.phase == Phase::kDecode;
  const std::string advice =
      !flash        ? fmt::format("Try flash attention, {}", evidence.flag("-fa on", "-fa 1"))
      : try_without ? fmt::format("On a CPU, decoding is often faster with {}", evidence.flag("-fa off", "-fa 0"))
                    : "Flash attention is on already";
  return finding("attention-at-depth", attention_ns,
                 fmt::format("Attention takes {}, at depths of up to {} tokens.", evidence.share_of_stage(attention_ns),
                             format_count(static_cast<double>(depth))),
                 advice + ". A shorter context helps in proportion.");
}

Verdict slow_layer(const Evidence& evidence) {
  constexpr size_t kLeastTwins = 4;
  constexpr double kSlower = 1.5;
  struct Layer {
    std::map<std::string, double> calls_of_shape;
    double total_ns = 0;
    double fastest_ns = 0;  // had every op always run at its best, which a hiccup or a cold start cannot change
  };
  if (evidence.stage.graphs < 8) return std::nullopt;
  std::map<int, Layer> layers;
  for (const OpTotal* total : evidence.totals) {
    const model::OpGroup& group = evidence.profile.group_of(*total);
    const std::optional<int> number = evidence.profile.layer_of(group);
    if (!number || !evidence.multiplies_weights(*total)) continue;
    Layer& layer = layers[*number];
    layer.calls_of_shape[evidence.catalog.strings[group.backend] + shape_name(evidence.catalog, group)] +=
        std::round(total->calls);
    layer.total_ns += total->total_ns;
    layer.fastest_ns += static_cast<double>(total->least_ns) * total->calls;
  }
  std::map<std::map<std::string, double>, std::vector<double>> fastest_of_twins;
  for (const auto& [number, layer] : layers) fastest_of_twins[layer.calls_of_shape].push_back(layer.fastest_ns);

  Verdict worst;
  for (const auto& [number, layer] : layers) {
    const std::vector<double>& twins = fastest_of_twins[layer.calls_of_shape];
    const double usual_ns = base::median(twins);
    const double excess_ns = layer.fastest_ns - usual_ns;
    if (twins.size() < kLeastTwins || layer.fastest_ns < kSlower * usual_ns || excess_ns < 0.01 * evidence.total_ns())
      continue;
    if (worst && excess_ns < static_cast<double>(worst->cost_ns)) continue;
    worst = finding("slow-layer", excess_ns,
                    fmt::format("The matrix products of layer {} take {} times as long as those of {} layers of the "
                                "same shapes, types and backend, which costs {}.",
                                number, format_number(layer.fastest_ns / std::max(usual_ns, 1.0)), twins.size() - 1,
                                evidence.share_of_stage(excess_ns)),
                    fmt::format("`--by tensor --name 'blk.{}.*'` shows which. Its weights may lie on another NUMA node "
                                "(--numa distribute) or be paged out ({}).",
                                number, evidence.flag("--mlock", "-mmp 0 or --load-mode none")));
    worst->layer = number;
  }
  return worst;
}

}  // namespace opscope::analyze
