// Matrix products by their weight, which is what a user can requantise or move.
#include <fmt/format.h>

#include <set>

#include "analyze/naming/names.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table weights_table(const Profile& profile) {
  struct Sum {
    std::set<std::string> types;
    double calls = 0;
    double total_ns = 0;
    Cost cost;
  };
  const model::Catalog& catalog = profile.catalog;
  std::map<std::pair<std::string, std::string>, Sum> sums;
  std::set<model::StringId> backends;
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    const std::string weight = weight_name(catalog, group);
    if (weight.empty() || !total.cost) continue;
    Sum& sum = sums[{weight, catalog.strings[group.backend]}];
    const model::Graph& graph = catalog.graphs[group.graph];
    for (const uint32_t index : group.nodes) {
      const model::Tensor& node = graph.tensors[index];
      if (is_matrix_product(catalog, node) && graph.source(node, 0))
        sum.types.insert(catalog.strings[graph.source(node, 0)->type]);
    }
    sum.calls += total.calls;
    sum.total_ns += total.total_ns;
    sum.cost.add(*total.cost);
    backends.insert(group.backend);
  }

  Table table{"weights", "Matrix products by weight", {}, {}, {}};
  table.rows_on_screen = 6;
  // The number after a unit says how soon a narrow screen drops the column.
  table.columns = {{"name", "weight"},
                   {"backend", "backend", Unit::kText, backends.size() > 1 ? 1 : Column::kDataOnly},
                   {"type", "type", Unit::kText, 2},
                   {"calls", "calls", Unit::kCount, 5},
                   {"total_ns", "total", Unit::kTime},
                   {"share", "share", Unit::kShareBar},
                   {"gb_per_second", "GB/s", Unit::kNumber, 3},
                   {"gflops_per_second", "GFLOP/s", Unit::kNumber, 4}};
  for (const auto* entry : largest_first(sums, [](const Sum& sum) { return sum.total_ns; })) {
    const auto& [key, sum] = *entry;
    table.rows.push_back({key.first, key.second, fmt::format("{}", fmt::join(sum.types, "+")), whole(sum.calls),
                          whole(sum.total_ns), ratio(sum.total_ns, profile.rows_ns),
                          ratio(sum.cost.bytes(), sum.total_ns), ratio(sum.cost.flops, sum.total_ns)});
  }
  return table;
}

}  // namespace opscope::analyze
