// Matrix products and convolutions by their weight, which is what a user can requantise or move.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analyze/naming/names.h"
#include "analyze/profile/rate_sum.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

struct WeightSum : RateSum {
  std::set<std::string> types;
  double cold_ns = 0;
  std::set<std::string> repacked;

  // The unfolded image only passes from IM2COL to its product, so it is no part of what a convolution must move.
  void join_to_product(const OpTotal& unfolding) {
    calls -= unfolding.calls;
    if (cost && unfolding.cost) {
      cost->bytes_written -= unfolding.cost->bytes_written;
      cost->bytes_read -= unfolding.cost->bytes_written;
    }
  }
};

// Null if that is not known, as on a GPU.
const char* whether_repacked(const model::Catalog& catalog, const model::Tensor& weight) {
  if (weight.buffer == model::kNone) return nullptr;
  const model::Buffer& buffer = catalog.buffers[weight.buffer];
  if (is_repacking_buffer(catalog.strings[buffer.name])) return "yes";
  return buffer.on_host ? "no" : nullptr;
}

using WeightSums = std::map<std::tuple<uint32_t, std::string, std::string>, WeightSum>;  // by stage, name and backend

WeightSums sum_by_weight(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  WeightSums sums;
  std::vector<std::pair<WeightSum*, const OpTotal*>> unfoldings;
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    const std::string weight = weight_name(catalog, group);
    if (weight.empty() || !total.cost || !profile.has_rates(profile.stages[total.stage])) continue;
    WeightSum& sum = sums[{total.stage, weight, catalog.strings[group.backend]}];
    const model::Graph& graph = catalog.graphs[group.graph];
    for (const uint32_t index : group.nodes) {
      const model::Tensor* operand = stored_operand(catalog, graph, graph.tensors[index]);
      if (!operand) continue;
      sum.types.insert(catalog.strings[operand->type]);
      if (const char* answer = whether_repacked(catalog, graph.root(*operand))) sum.repacked.insert(answer);
    }
    sum.add(profile, total, std::nullopt);
    sum.cold_ns += total.cold_ns;
    if (unfolds_image(catalog, main_node(catalog, group))) unfoldings.emplace_back(&sum, &total);
  }
  // A filter may have left IM2COL without its product.
  std::erase_if(unfoldings, [](const auto& entry) { return entry.first->cost.value_or(Cost()).flops == 0; });
  for (const auto& [sum, total] : unfoldings) sum->join_to_product(*total);
  return sums;
}

}  // namespace

Table weights_table(const Profile& profile) {
  const WeightSums sums = sum_by_weight(profile);
  std::set<std::string> backends;
  for (const auto& [key, sum] : sums) backends.insert(std::get<2>(key));
  const bool repacks =
      std::ranges::any_of(sums, [](const auto& entry) { return entry.second.repacked.contains("yes"); });
  const bool convolves = std::ranges::any_of(profile.totals, [&](const OpTotal& total) {
    const model::OpGroup& group = profile.group_of(total);
    return is_convolution(profile.catalog, profile.catalog.graphs[group.graph], main_node(profile.catalog, group));
  });

  Table table{
      "weights", convolves ? "Matrix products and convolutions by weight" : "Matrix products by weight", {}, {}, {}};
  table.rows_on_screen = 6;
  // The number after a unit says how soon a narrow screen drops the column.
  table.columns = Columns{{"name", "weight"}} + stage_columns(profile) +
                  Columns{{"backend", "backend", Unit::kText, backends.size() > 1 ? 1 : Column::kDataOnly},
                          {"type", "type", Unit::kText, 2},
                          {"repacked", "repacked", Unit::kText, repacks ? 4 : Column::kDataOnly},
                          {"calls", "calls", Unit::kCount, 7},
                          {"total_ns", "total", Unit::kTime},
                          share_column(profile.rows_ns),
                          {"gb_per_second", "GB/s", Unit::kNumber, 3},
                          {"median_gb_per_second", "median", Unit::kNumber, 5},
                          {"gflops_per_second", "GFLOP/s", Unit::kNumber, 4},
                          {"median_gflops_per_second", "median", Unit::kNumber, 6},
                          {"cold_ns", "cold", Unit::kTime, Column::kDataOnly}};
  for (const auto* entry : largest_first(sums, [](const WeightSum& sum) { return sum.total_ns; })) {
    const auto& [stage, name, backend] = entry->first;
    const WeightSum& sum = entry->second;
    const Cost cost = sum.cost.value_or(Cost());
    table.rows.push_back(Cells{name} + stage_cells(profile, profile.stages[stage]) +
                         Cells{backend, fmt::format("{}", fmt::join(sum.types, "+")),
                               sum.repacked.empty()      ? Cell()
                               : sum.repacked.size() > 1 ? "partly"
                                                         : *sum.repacked.begin(),
                               whole(sum.calls), whole(sum.total_ns), ratio(sum.total_ns, profile.rows_ns),
                               ratio(cost.bytes(), sum.total_ns), ratio(cost.bytes(), sum.median_ns()),
                               ratio(cost.flops, sum.total_ns), ratio(cost.flops, sum.median_ns()),
                               whole(sum.cold_ns)});
  }
  return table;
}

}  // namespace opscope::analyze
