// Where the parts of a graph ran, what had to be copied between them, and what a device waited for.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analyze/naming/names.h"
#include "analyze/profile/token_time.h"
#include "analyze/tables/row_set.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

using model::kNone;

struct Sum {
  double calls = 0;
  double total_ns = 0;
  double bytes = 0;
  std::set<std::string> details;

  void add(const auto& total) {
    calls += total.calls;
    total_ns += total.total_ns;
  }
};

double time_of(const Sum& sum) { return sum.total_ns; }

std::string listed(const std::set<std::string>& items) { return fmt::format("{}", fmt::join(items, " ")); }

// `MUL_MAT_ID blk.*.ffn_up_exps, … (4 ops)`: enough to recognise a split by.
std::string summarise(const model::Catalog& catalog, const model::Graph& graph) {
  std::string first;
  size_t ops = 0;
  for (uint32_t i = 0; i < graph.node_count; ++i) {
    const model::Tensor& node = graph.tensors[i];
    if (node.does_work() && ops++ == 0)
      first = catalog.strings[node.op] + " " + fold_layers(catalog.strings[node.name]);
  }
  return ops > 1 ? fmt::format("{} and {} more", first, ops - 1) : first;
}

}  // namespace

Table token_time_table(const Profile& profile) {
  Table table{"token_time", "Where the device waits, per token", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"wall_ns", "wall", Unit::kTime},
                                                   {"device_busy_ns", "device busy", Unit::kTime},
                                                   {"launch_gaps_ns", "launch gaps", Unit::kTime},
                                                   {"copies_ns", "copies", Unit::kTime},
                                                   {"cpu_splits_ns", "CPU splits", Unit::kTime},
                                                   {"host_ns", "host", Unit::kTime},
                                                   {"device_share", "busy", Unit::kShareBar, 1}};
  bool has_untimed_ops = false;
  bool has_drafting = false;
  for (const Stage& stage : profile.stages) {
    if (!uses_device(stage) || stage.units() == 0 || stage.phase == Phase::kWarmup || profile.filter.picks_rows())
      continue;
    const TokenTime parts = token_time_of(stage);
    const auto total_ns = static_cast<double>(stage.total_ns);
    Cells row = stage_cells(profile, stage);
    for (const double ns : {total_ns, parts.device_busy_ns, parts.launch_gaps_ns, parts.copies_ns, parts.host_splits_ns,
                            parts.between_graphs_ns}) {
      row.push_back(whole(ns / stage.units()));
    }
    table.rows.push_back(row + Cells{ratio(parts.device_busy_ns, total_ns)});
    has_untimed_ops = has_untimed_ops || (stage.device_op_ns == 0 && !stage.untimed_ns.empty());
    has_drafting = has_drafting || stage.drafting_ns > 0;
  }
  if (has_drafting) table.notes.emplace_back("The draft model's time is in its own row here, and in no other.");
  if (has_untimed_ops) {
    std::ranges::find(table.columns, "device_busy_ns", &Column::key)->header = "in its splits";
    table.columns.back().header = "of wall";
    table.notes.emplace_back("Where no op was timed, it is not known how much of a split the device was busy for.");
  }
  return table;
}

Table splits_table(const Profile& profile) {
  std::map<std::pair<uint32_t, std::string>, Sum> sums;
  for (const SplitTotal& split : profile.splits) {
    const std::string& backend = profile.catalog.strings[split.backend];
    if (split.calls == 0 || !matches_pattern(backend, profile.filter.backend)) continue;
    Sum& sum = sums[{split.stage, backend}];
    sum.add(split);
    sum.details.insert(method_name(split.method));
  }
  Table table{"splits", "Splits", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"backend", "backend"},
                                                   {"splits", "splits", Unit::kCount},
                                                   {"splits_per_graph", "per graph", Unit::kNumber},
                                                   {"total_ns", "total", Unit::kTime},
                                                   {"share", "of phase", Unit::kShareBar},
                                                   {"method", "method", Unit::kText, 1}};
  for (const auto& [key, sum] : sums) {
    const Stage& stage = profile.stages[key.first];
    table.rows.push_back(stage_cells(profile, stage) +
                         Cells{key.second, whole(sum.calls), ratio(sum.calls, static_cast<double>(stage.graphs)),
                               whole(sum.total_ns), ratio(sum.total_ns, static_cast<double>(stage.total_ns)),
                               listed(sum.details)});
  }
  return table;
}

Table host_ops_table(const Profile& profile) {
  std::map<std::tuple<uint32_t, std::string, std::string>, Sum> sums;
  for (const OpTotal& total : profile.totals) {
    if (total.on_device || !uses_device(profile.stages[total.stage])) continue;
    const model::OpGroup& group = profile.group_of(total);
    const std::string weight = weight_name(profile.catalog, group);
    Sum& sum = sums[{total.stage, op_name(profile.catalog, group), weight}];
    sum.add(total);
  }
  Table table{"cpu_ops", "Ops that ran on the CPU beside a device", {}, {}, {}, 8};
  table.columns = stage_columns(profile) + Columns{{"name", "op"},
                                                   {"weight", "weight"},
                                                   {"calls", "calls", Unit::kCount, 1},
                                                   {"total_ns", "total", Unit::kTime},
                                                   {"share", "of phase", Unit::kShareBar}};
  for (const auto* entry : largest_first(sums, time_of)) {
    const auto& [stage, op, weight] = entry->first;
    const Sum& sum = entry->second;
    table.rows.push_back(stage_cells(profile, profile.stages[stage]) +
                         Cells{op, text_or_unknown(weight), whole(sum.calls), whole(sum.total_ns),
                               ratio(sum.total_ns, static_cast<double>(profile.stages[stage].total_ns))});
  }
  return table;
}

Table copies_table(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  std::map<uint32_t, std::string> summaries;
  std::map<std::tuple<uint32_t, model::Direction, std::string, std::string>, Sum> sums;
  for (const CopyTotal& total : profile.copies) {
    std::string cause;
    if (total.for_graph != kNone) {
      const auto [summary, is_new] = summaries.try_emplace(total.for_graph);
      if (is_new) summary->second = summarise(catalog, catalog.graphs[total.for_graph]);
      cause = catalog.strings[total.for_backend] + ": " + summary->second;
    }
    Sum& sum = sums[{total.stage, total.copy.direction, fold_layers(catalog.strings[total.copy.tensor]), cause}];
    sum.add(total);
    sum.bytes += total.bytes;
    sum.details.insert(method_name(total.method));
  }
  Table table{"copies", "Copies", {}, {}, {}, 10};
  table.columns = stage_columns(profile) + Columns{{"name", "direction"},
                                                   {"tensor", "tensor"},
                                                   {"calls", "calls", Unit::kCount, 3},
                                                   {"bytes", "bytes", Unit::kBytes},
                                                   {"total_ns", "total", Unit::kTime},
                                                   {"gb_per_second", "GB/s", Unit::kNumber, 1},
                                                   {"for_split", "input of", Unit::kText, 2},
                                                   {"method", "method", Unit::kText, 4}};
  for (const auto* entry : largest_first(sums, time_of)) {
    const auto& [stage, direction, tensor, cause] = entry->first;
    const Sum& sum = entry->second;
    table.rows.push_back(stage_cells(profile, profile.stages[stage]) +
                         Cells{copy_name(direction), tensor, whole(sum.calls), whole(sum.bytes), whole(sum.total_ns),
                               ratio(sum.bytes, sum.total_ns), text_or_unknown(cause), listed(sum.details)});
  }
  return table;
}

Table device_graphs_table(const Profile& profile) {
  Table table{"cuda_graphs", "CUDA graphs, and their cost on the host", {}, {}, {}};
  table.columns = stage_columns(profile) + Columns{{"name", "call"},
                                                   {"calls", "calls", Unit::kCount},
                                                   {"total_ns", "total", Unit::kTime},
                                                   {"mean_ns", "mean", Unit::kTime}};
  for (const auto& [key, sum] : profile.tasks) {
    if (key.first == kNone || !key.second.starts_with("CUDA graph")) continue;
    table.rows.push_back(stage_cells(profile, profile.stages[key.first]) +
                         Cells{key.second, whole(sum.calls), whole(sum.total_ns), whole(sum.total_ns / sum.calls)});
  }
  return table;
}

// Programs are mostly built before any phase, so these are not divided by phase.
Table driver_calls_table(const Profile& profile) {
  Table table{"driver_calls", "Vulkan and OpenCL calls, and their time on the host", {}, {}, {}};
  table.columns = {{"name", "call"},
                   {"calls", "calls", Unit::kCount},
                   {"total_ns", "total", Unit::kTime},
                   {"mean_ns", "mean", Unit::kTime}};
  for (const std::string_view name :
       {model::task::kProgramBuild, model::task::kQueueSubmit, model::task::kDeviceWait}) {
    Sum sum;
    for (const auto& [key, total] : profile.tasks) {
      if (key.second == name) sum.add(total);
    }
    if (sum.calls > 0)
      table.rows.push_back({std::string(name), whole(sum.calls), whole(sum.total_ns), whole(sum.total_ns / sum.calls)});
  }
  return table;
}

}  // namespace opscope::analyze
