// Rates and roofs.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/naming/names.h"
#include "analyze/profile/rate_sum.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

struct TypedRateSum : RateSum {
  std::string type;
};

Table rates_table(const Profile& profile, bool by_shape) {
  const model::Catalog& catalog = profile.catalog;
  const std::vector<std::optional<Floor>> floors = floors_of(profile);
  std::map<std::tuple<uint32_t, std::string, std::string, std::string>, TypedRateSum> sums;
  for (size_t i = 0; i < floors.size(); ++i) {
    const OpTotal& total = profile.totals[i];
    if (!profile.has_rates(profile.stages[total.stage])) continue;
    const model::OpGroup& group = profile.group_of(total);
    TypedRateSum& sum = sums[{total.stage, op_name(catalog, group), by_shape ? shape_name(catalog, group) : "",
                              catalog.strings[group.backend]}];
    const model::Tensor* first_input = catalog.graphs[group.graph].source(main_node(catalog, group), 0);
    sum.type = catalog.strings[(first_input ? *first_input : main_node(catalog, group)).type];
    sum.add(profile, total, floors[i]);
  }

  Table table{
      by_shape ? "roofline" : "compute", by_shape ? "Roofline by op and shape" : "Throughput by op", {}, {}, {}, 10};
  const int per_shape = by_shape ? Column::kAlways : Column::kDataOnly;
  table.columns = stage_columns(profile) + Columns{{"name", "op"},
                                                   {"shape", "shape", Unit::kText, per_shape},
                                                   {"backend", "backend", Unit::kText, 7},
                                                   {"type", "", Unit::kText, Column::kDataOnly},
                                                   {"calls", "calls", Unit::kCount, 8},
                                                   {"total_ns", "total", Unit::kTime, 3},
                                                   {"bytes", "", Unit::kBytes, Column::kDataOnly},
                                                   {"flops", "", Unit::kFlops, Column::kDataOnly},
                                                   {"intensity", "FLOP/B", Unit::kNumber, 6},
                                                   {"gflops_per_second", "GFLOP/s", Unit::kNumber, 2},
                                                   {"median_gflops_per_second", "median", Unit::kNumber, 5},
                                                   {"gb_per_second", "GB/s", Unit::kNumber, 2},
                                                   {"median_gb_per_second", "median", Unit::kNumber, 5},
                                                   {"bound", "", Unit::kText, Column::kDataOnly},
                                                   {"roof_rate", "", Unit::kNumber, Column::kDataOnly},
                                                   {"roof", "roof", Unit::kText, 1},
                                                   {"roof_share", "reached", Unit::kShare}};
  table.columns[0].drop_order = 4;
  for (const auto* entry : largest_first(sums, [](const RateSum& sum) { return sum.total_ns; })) {
    const auto& [stage, op, shape, backend] = entry->first;
    const TypedRateSum& sum = entry->second;
    Cells row = stage_cells(profile, profile.stages[stage]) + Cells{op,
                                                                    text_or_unknown(shape),
                                                                    backend,
                                                                    by_shape ? Cell(sum.type) : Cell(),
                                                                    whole(sum.calls),
                                                                    whole(sum.total_ns)};
    if (const auto& cost = sum.cost) {
      row = row + Cells{whole(cost->bytes()),
                        whole(cost->flops),
                        ratio(cost->flops, cost->bytes()),
                        ratio(cost->flops, sum.total_ns),
                        ratio(cost->flops, sum.median_ns()),
                        ratio(cost->bytes(), sum.total_ns),
                        ratio(cost->bytes(), sum.median_ns())};
    }
    if (const std::optional<double> floor_ns = sum.floor_ns(); sum.cost && floor_ns) {
      row = row + Cells{sum.bound(), *floor_ns > 0 ? Cell(sum.roof_rate()) : Cell(),
                        *floor_ns > 0
                            ? fmt::format("{}, {} {}", sum.roof_name(), format_number(sum.roof_rate()), sum.rate_unit())
                            : sum.bound(),
                        ratio(*floor_ns, sum.total_ns)};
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
                                                   {"flops_per_token", "FLOPs", Unit::kFlops, 4},
                                                   {"tokens_per_second", "tokens/s", Unit::kNumber},
                                                   {"roof_gb_per_second", "roof in GB/s", Unit::kNumber, 2},
                                                   {"allowed_tokens_per_second", "tokens/s at roof", Unit::kNumber},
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
                               ratio(limit.cost.bytes(), limit.least_ns.value_or(0)),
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
