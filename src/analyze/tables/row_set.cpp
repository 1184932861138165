#include "analyze/tables/row_set.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace opscope::analyze {
namespace {

Cell joined(const std::set<std::string>& items) { return text_or_unknown(fmt::format("{}", fmt::join(items, "+"))); }

std::array<Cell, 4> spread_of(const Row& row) {
  const base::Distribution& ns = row.durations_ns;
  if (row.has_untimed_calls)
    return {row.least_ns ? Cell(*row.least_ns) : Cell(), {}, {}, row.most_ns ? Cell(*row.most_ns) : Cell()};
  if (ns.empty()) return {};
  return {whole(ns.least()), whole(ns.percentile(0.5)), whole(ns.percentile(0.99)), whole(ns.most())};
}

}  // namespace

void Row::add_cost(const std::optional<Cost>& cost) {
  cost_unknown = cost_unknown || !cost;
  bytes = cost_unknown ? std::nullopt : std::optional(bytes.value_or(0) + cost->bytes());
  flops = cost_unknown ? std::nullopt : std::optional(flops.value_or(0) + cost->flops);
}

size_t RowSet::index_of(const std::string& name, const std::string& variant, std::string_view kind) {
  const auto [entry, is_new] = index_.try_emplace({name, variant}, rows_.size());
  if (is_new) {
    rows_.emplace_back().name = name;
    rows_.back().kind = kind;
  }
  return entry->second;
}

Table RowSet::to_table(const std::string& name_header, double whole_ns, const std::vector<Column>& extra_columns) {
  std::set<std::string> backends;
  for (const Row& row : rows_) backends.insert(row.backends.begin(), row.backends.end());
  Table table;
  table.key = "rows";
  table.columns = {
      {"name", name_header},
      {"backend", "backend", Unit::kText, backends.size() > 1 ? 1 : 9},
      {"calls", "calls", Unit::kCount, 2},
      {"total_ns", "total", Unit::kTime},
      {"self_ns", "own work", Unit::kTime, 6},
      share_column(whole_ns),
      {"mean_ns", "mean", Unit::kTime, 3},
      {"min_ns", "min", Unit::kTime, 8},
      {"median_ns", "median", Unit::kTime, 5},
      {"p99_ns", "p99", Unit::kTime, 4},
      {"max_ns", "max", Unit::kTime, 7},
      {"wait_ns", "wait", Unit::kTime, Column::kDataOnly},
      {"bytes", "bytes", Unit::kBytes, Column::kDataOnly},
      {"flops", "FLOPs", Unit::kFlops, Column::kDataOnly},
      {"kind", "kind", Unit::kText, Column::kDataOnly},
      {"method", "method", Unit::kText, Column::kDataOnly},
      {"cold_ns", "cold", Unit::kTime, Column::kDataOnly},
  };
  table.columns.insert(table.columns.end(), extra_columns.begin(), extra_columns.end());

  std::ranges::stable_sort(rows_, std::greater(),
                           [](const Row& row) { return std::isnan(row.total_ns) ? 0 : row.total_ns; });
  std::ranges::stable_partition(rows_, [](const Row& row) { return row.own_whole_ns.has_value(); });
  for (Row& row : rows_) {
    const auto [least, median, p99, most] = spread_of(row);
    table.rows.push_back({row.name, joined(row.backends), whole(row.calls), whole(row.total_ns),
                          whole(row.self_ns.value_or(row.total_ns - row.wait_ns.value_or(0))),
                          ratio(row.total_ns, row.own_whole_ns.value_or(whole_ns)),
                          row.calls > 0 ? whole(row.total_ns / row.calls) : Cell(), least, median, p99, most,
                          whole(row.wait_ns), whole(row.bytes), whole(row.flops), row.kind, joined(row.methods),
                          whole(row.cold_ns)});
    row.extra.resize(extra_columns.size());
    table.rows.back().insert(table.rows.back().end(), row.extra.begin(), row.extra.end());
  }
  return table;
}

Column share_column(double whole_ns, int drop_order) {
  return {"share", whole_ns > 0 ? "share of " + format_time(whole_ns) : "share", Unit::kShareBar, drop_order};
}

std::string method_name(model::Method method, bool sampled) {
  constexpr std::array kNames = {"host clock", "device stamps", "kernel trace", "inferred", "stepped", "imported"};
  return std::string(kNames[static_cast<size_t>(method)]) + (sampled ? " (sampled)" : "");
}

}  // namespace opscope::analyze
