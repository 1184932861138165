// Rates and roofs.
#include <algorithm>

#include "analyze/naming/names.h"
#include "analyze/profile/roofs.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

struct RateSum {
  std::string type;
  double calls = 0;
  double total_ns = 0;
  std::optional<Cost> cost = Cost();
  bool floor_known = true;
  std::map<std::string, double> floor_ns_by_bound;
};

Table rates_table(const Profile& profile, bool by_shape) {
  const model::Catalog& catalog = profile.catalog;
  const std::vector<std::optional<Floor>> floors = floors_of(profile);
  std::map<std::tuple<uint32_t, std::string, std::string, std::string>, RateSum> sums;
  const bool any_work = std::ranges::any_of(profile.stages, &Stage::is_work);
  for (size_t i = 0; i < floors.size(); ++i) {
    const OpTotal& total = profile.totals[i];
    if (any_work && !profile.stages[total.stage].is_work()) continue;
    const model::OpGroup& group = profile.group_of(total);
    RateSum& sum = sums[{total.stage, op_name(catalog, group), by_shape ? shape_name(catalog, group) : "",
                         catalog.strings[group.backend]}];
    const model::Tensor* first_input = catalog.graphs[group.graph].source(main_node(catalog, group), 0);
    sum.type = catalog.strings[(first_input ? *first_input : main_node(catalog, group)).type];
    sum.calls += total.calls;
    sum.total_ns += total.total_ns - total.compile_ns;
    if (sum.cost && total.cost) sum.cost->add(*total.cost);
    if (!total.cost) sum.cost.reset();
    sum.floor_known = sum.floor_known && floors[i];
    if (floors[i]) sum.floor_ns_by_bound[floors[i]->bound] += floors[i]->ns;
  }

  Table table{
      by_shape ? "roofline" : "compute", by_shape ? "Roofline by op and shape" : "Throughput by op", {}, {}, {}, 10};
  const int per_shape = by_shape ? Column::kAlways : Column::kDataOnly;
  table.columns = stage_columns(profile) + Columns{{"name", "op"},
                                                   {"shape", "shape", Unit::kText, per_shape},
                                                   {"backend", "backend", Unit::kText, 5},
                                                   {"type", "", Unit::kText, Column::kDataOnly},
                                                   {"calls", "calls", Unit::kCount, 6},
                                                   {"total_ns", "total", Unit::kTime, 1},
                                                   {"bytes", "", Unit::kBytes, Column::kDataOnly},
                                                   {"flops", "", Unit::kFlops, Column::kDataOnly},
                                                   {"intensity", "FLOP/B", Unit::kNumber, 4},
                                                   {"gflops_per_second", "GFLOP/s", Unit::kNumber, 3},
                                                   {"gb_per_second", "GB/s", Unit::kNumber, 3},
                                                   {"bound", "roof", Unit::kText, 2},
                                                   {"roof_share", "reached", Unit::kShare}};
  table.columns[0].drop_order = 2;
  for (const auto* entry : largest_first(sums, [](const RateSum& sum) { return sum.total_ns; })) {
    const auto& [stage, op, shape, backend] = entry->first;
    const RateSum& sum = entry->second;
    Cells row = stage_cells(profile, profile.stages[stage]) + Cells{op,
                                                                    text_or_unknown(shape),
                                                                    backend,
                                                                    by_shape ? Cell(sum.type) : Cell(),
                                                                    whole(sum.calls),
                                                                    whole(sum.total_ns)};
    if (const auto& cost = sum.cost) {
      row = row + Cells{whole(cost->bytes()), whole(cost->flops), ratio(cost->flops, cost->bytes()),
                        ratio(cost->flops, sum.total_ns), ratio(cost->bytes(), sum.total_ns)};
    }
    if (sum.cost && sum.floor_known) {
      double floor_ns = 0;
      for (const auto& [bound, ns] : sum.floor_ns_by_bound) floor_ns += ns;
      row = row +
            Cells{largest_first(sum.floor_ns_by_bound, std::identity()).front()->first, ratio(floor_ns, sum.total_ns)};
    }
    row.resize(table.columns.size());
    table.rows.push_back(row);
  }
  if (std::ranges::any_of(profile.totals, [](const OpTotal& total) { return total.compile_ns > 0; }))
    table.notes.emplace_back("These times and rates are without compilation.");
  if (catalog.run.roofs.empty()) {
    table.notes.emplace_back(
        "This capture carries no roofs. Run `opscope peak` on its machine and record again, or give them with --roof.");
  }
  return table;
}

}  // namespace

Table compute_table(const Profile& profile) { return rates_table(profile, false); }
Table roofline_table(const Profile& profile) { return rates_table(profile, true); }

Table decode_limit_table(const Profile& profile) {
  Table table{"decode_limit", "What bandwidth allows, per token", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"model_bytes_per_token", "weights read", Unit::kBytes},
                                                   {"bytes_per_token", "all traffic", Unit::kBytes, 2},
                                                   {"flops_per_token", "FLOPs", Unit::kFlops, 3},
                                                   {"tokens_per_second", "tokens/s", Unit::kNumber},
                                                   {"allowed_tokens_per_second", "allowed", Unit::kNumber},
                                                   {"roof_share", "reached", Unit::kShareBar, 1}};
  for (uint32_t index = 0; index < profile.stages.size(); ++index) {
    const Stage& stage = profile.stages[index];
    if (stage.phase != Phase::kDecode || stage.units() == 0 || stage.op_count == 0 || profile.filter.picks_rows())
      continue;
    const BandwidthLimit limit = bandwidth_limit_of(profile, index);
    const Cost per_token = limit.cost.times(1 / stage.units());
    const auto total_ns = static_cast<double>(stage.total_ns);
    table.rows.push_back(stage_cells(profile, stage) +
                         Cells{whole(per_token.weight_bytes), whole(per_token.bytes()), whole(per_token.flops),
                               ratio(1e9 * stage.units(), total_ns),
                               ratio(1e9 * stage.units(), limit.least_ns.value_or(0)),
                               limit.least_ns ? ratio(*limit.least_ns, total_ns) : Cell()});
  }
  return table;
}

Table roofs_table(const std::vector<model::Roof>& roofs) {
  Table table{"roofs", "Roofs", {}, {}, {}};
  table.columns = {{"device", "device"},
                   {"kind", "roof"},
                   {"threads", "threads", Unit::kCount},
                   {"size_bytes", "size", Unit::kBytes},
                   {"gb_per_second", "GB/s", Unit::kNumber},
                   {"gflops_per_second", "GFLOP/s", Unit::kNumber}};
  for (const model::Roof& roof : roofs) {
    const Cell rate = roof.per_second / 1e9;
    table.rows.push_back({roof.device, roof.kind, roof.threads ? Cell(roof.threads) : Cell(),
                          roof.size_bytes ? Cell(roof.size_bytes) : Cell(), roof.is_bandwidth() ? rate : Cell(),
                          roof.is_bandwidth() ? Cell() : rate});
  }
  return table;
}

Table roofs_in_use_table(const Profile& profile) {
  std::map<std::string, std::pair<bool, uint32_t>> backends;
  for (const OpTotal& total : profile.totals) {
    auto& [on_device, threads] =
        backends[total.on_device ? profile.catalog.strings[profile.group_of(total).backend] : "CPU"];
    on_device = total.on_device;
    threads = std::max(threads, total.threads);
  }
  std::vector<model::Roof> in_use;
  for (const auto& [backend, setting] : backends) {
    const Roofs roofs(profile.catalog.run, backend, setting.first, setting.second);
    for (const std::string_view kind :
         {model::roof::kMemory, model::roof::kF32, model::roof::kTf32, model::roof::kF16, model::roof::kInt8}) {
      if (const auto rate = roofs.rate(kind)) in_use.push_back({backend, std::string(kind), *rate, setting.second, 0});
    }
  }
  return roofs_table(in_use);
}

}  // namespace opscope::analyze
