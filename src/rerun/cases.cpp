#include "rerun/cases.h"

#include "analyze/cost/op_rules.h"
#include "base/text.h"
#include "os/machine.h"
#include "rerun/inputs.h"

namespace opscope::rerun {
namespace {

bool is_runnable_op(std::string_view op) {
  constexpr std::string_view kOps =
      "MUL_MAT MUL_MAT_ID OUT_PROD FLASH_ATTN_EXT SOFT_MAX ROPE NORM RMS_NORM L2_NORM GROUP_NORM UNARY GLU ADD ADD_ID "
      "SUB "
      "MUL DIV SCALE SQR SQRT LOG CLAMP SUM_ROWS MEAN ARGSORT GET_ROWS SET_ROWS CPY CONT DUP CONCAT REPEAT PAD UPSCALE "
      "IM2COL CONV_2D CONV_2D_DW CONV_TRANSPOSE_1D POOL_2D SSM_CONV GATED_DELTA_NET";
  return base::any_part(kOps, " ", [&](std::string_view known) { return known == op; });
}

bool is_sound(const model::Tensor& tensor) {
  return !tensor.shape_unknown && tensor.block_bytes > 0 && std::ranges::min(tensor.shape) > 0 &&
         std::ranges::min(tensor.strides) >= 0 && tensor.shape[0] % tensor.block_elements == 0;
}

// Not the size of its stored tensors: of a KV cache it reads only a view, and of the embeddings only some rows.
double stored_bytes_read_by(const model::Catalog& catalog, model::GraphId id) {
  const model::Graph& graph = catalog.graphs[id];
  double bytes = 0;
  for (const model::Tensor& node : std::span(graph.tensors).first(graph.node_count)) {
    const std::optional<analyze::NodeCost> cost = analyze::node_cost(catalog, graph, node, {});
    for (size_t slot = 0; cost && slot < node.sources.size(); ++slot)
      bytes +=
          graph.source(node, slot) && is_stored(catalog, graph, *graph.source(node, slot)) ? cost->bytes_read[slot] : 0;
  }
  return bytes;
}

}  // namespace

std::vector<Case> cases_of(const analyze::Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  const std::vector<std::optional<analyze::Floor>> floors = analyze::floors_of(profile);
  std::map<std::tuple<uint32_t, std::string, std::string, std::string, uint32_t>, Case> alike;
  for (size_t index = 0; index < profile.totals.size(); ++index) {
    const analyze::OpTotal& total = profile.totals[index];
    if (total.calls <= 0 || total.total_ns <= 0 || !profile.has_rates(profile.stages[total.stage])) continue;
    const model::OpGroup& group = profile.group_of(total);
    const Case own{&total, analyze::op_name(catalog, group), analyze::shape_name(catalog, group),
                   catalog.strings[group.backend]};
    Case& sum = alike.try_emplace({total.stage, own.op, own.shape, own.backend, total.threads}, own).first->second;
    if (total.total_ns > sum.total->total_ns) sum.total = &total;
    if (const std::string weight = analyze::weight_name(catalog, group); !weight.empty()) sum.weights.insert(weight);
    sum.recorded.add(profile, total, floors[index]);
  }
  std::vector<Case> cases;
  std::map<uint32_t, double> bytes_of_graph;
  for (auto& [key, sum] : alike) {
    const model::OpGroup& group = profile.group_of(*sum.total);
    // From the graph itself, since a filter may have left the other ops out of the profile.
    const auto [known, is_new] = bytes_of_graph.try_emplace(group.graph);
    if (is_new) known->second = stored_bytes_read_by(catalog, group.graph);
    sum.graph_bytes = known->second;
    const std::optional<analyze::Cost> full = analyze::cost_of(catalog, group);
    if (analyze::attends_to_cache(catalog, group) && full && sum.recorded.cost && full->flops > 0)
      sum.live_key_share = std::min(sum.recorded.cost->flops / sum.recorded.calls / full->flops, 1.0);
    cases.push_back(std::move(sum));
  }
  std::ranges::stable_sort(cases, std::greater(), [](const Case& it) { return it.recorded.total_ns; });
  return cases;
}

double cold_bytes_for(double graph_bytes, double least_bytes) {
  return std::min(graph_bytes, std::max(least_bytes, 4 * static_cast<double>(os::cache_bytes(3))));
}

OpToRun Case::to_run(const analyze::Profile& profile) const {
  constexpr double kLeastColdBytes = 256e6;
  return {profile.catalog, profile.group_of(*total),
          backend,         total->threads,
          recorded_ns(),   recorded.cost ? std::optional(recorded.cost->bytes_read / recorded.calls) : std::nullopt,
          live_key_share,  cold_bytes_for(graph_bytes, kLeastColdBytes)};
}

std::string why_not_runnable(const OpToRun& op) {
  const model::Catalog& catalog = op.catalog;
  const model::OpGroup& group = op.group;
  const model::Graph& graph = catalog.graphs[group.graph];
  if (graph.has_varying_shapes) return "its shapes varied; choose a shorter stretch with --from and --until";
  for (const uint32_t index : group.nodes) {
    const model::Tensor& node = graph.tensors[index];
    if (node.sources_unknown || node.parameters_unknown || !is_sound(node)) return "the file does not give its tensors";
    if (!node.is_view && !is_runnable_op(catalog.strings[node.op_class]))
      return "bench does not know how to make up inputs for " + catalog.strings[node.op_class];
    for (size_t slot = 0; slot < node.sources.size(); ++slot) {
      if (const model::Tensor* source = graph.source(node, slot); source && !is_sound(*source))
        return "the file does not give its tensors";
    }
  }
  return "";
}

}  // namespace opscope::rerun
