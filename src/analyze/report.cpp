#include "analyze/report.h"

#include <algorithm>

#include "analyze/declared/sections.h"
#include "analyze/experiments/experiments.h"
#include "analyze/findings/findings.h"
#include "analyze/flame.h"
#include "analyze/imported_report.h"
#include "analyze/summary.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/rankings.h"
#include "analyze/tables/serving.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

constexpr std::array kSections = {
    Section{"time", "Time by phase, op and weight; splits, copies and what a device waits for"},
    Section{"jit", "A runtime's cache lookups and compilations"},
    Section{"memory", "Weights, KV cache and compute buffers by backend, and over time"},
    Section{"graph", "The graph's nodes with their parents, time and fusion; also as --format dot"},
    Section{"compute", "Each op's FLOP and byte rates, and the tokens/s that bandwidth allows"},
    Section{"roofline", "The same by shape, and as FILE.roofline.csv and FILE.roofline.svg"},
    Section{"flame", "The heaviest stacks, and all as FILE.flame.svg and FILE.flame.folded"},
    Section{"growth", "Time per token against context depth, by op"},
};

struct Entry {
  std::string_view section;
  Table (*make)(const Profile&);
  bool on_first_screen = false;
};

constexpr std::array kTablesAfterRows = {
    Entry{"time", weights_table, true},
    Entry{"time", requests_table, true},
    Entry{"time", diffusion_steps_table},
    Entry{"time", token_time_table, true},
    Entry{"time", splits_table},
    Entry{"time", host_ops_table},
    Entry{"time", copies_table},
    Entry{"time", device_graphs_table},
    Entry{"time", driver_calls_table},
    Entry{"memory", memory_table},
    Entry{"memory", compute_buffers_table},
    Entry{"memory", high_water_tensors_table},
    Entry{"memory", memory_over_time_table},
    Entry{"graph", graph_table},
    Entry{"compute", compute_table},
    Entry{"roofline", roofline_table},
    Entry{"compute", decode_limit_table},
    Entry{"roofline", decode_limit_table},
    Entry{"roofline", roofs_in_use_table},
    Entry{"growth", growth_table},
    Entry{"growth", growth_points_table},
    Entry{"flame", flame_table},
};

constexpr size_t kRowsOnFirstScreen = 10;
constexpr size_t kRowsOnRequest = 40;

void add_rankings(const Profile& profile, const ReportOptions& options, Report& report) {
  std::vector<Table> rankings;
  if (options.top_ops > 0) rankings.push_back(top_ops_table(profile, options.top_ops));
  if (options.top_kernels > 0) rankings.push_back(longest_runs_table(profile, options.top_kernels));
  if (options.inefficiency) rankings.push_back(inefficiency_table(profile));
  if (rankings.empty()) return;
  const bool alone = options.sections.empty() && !options.chose_grouping;
  for (Table& table : report.tables) table.data_only |= alone;
  report.main_table = alone && rankings.size() == 1 ? rankings[0].key : "";
  std::ranges::move(rankings, std::back_inserter(report.tables));
}

}  // namespace

std::span<const Section> sections() { return kSections; }

Report make_report(const Profile& profile, const ReportOptions& options) {
  Report report;
  add_summary(profile, report);
  report.findings = find_findings(profile);

  const bool by_default = options.sections.empty();
  const bool with_time = by_default || options.sections.contains("time");
  report.tables = {contexts_table(profile), phases_table(profile), rows_table(profile, grouping_named(options.by))};
  report.tables[0].data_only |= !with_time;
  report.tables[1].data_only = !with_time;
  report.tables[2].data_only = !with_time && !options.chose_grouping;
  report.tables[2].rows_on_screen = by_default && !options.chose_grouping ? kRowsOnFirstScreen : kRowsOnRequest;
  if (by_default) report.main_table = "rows";
  if (options.sections.size() == 1 && !with_time) report.main_table = *options.sections.begin();

  std::set<Table (*)(const Profile&)> made;
  for (const Entry& entry : kTablesAfterRows) {
    const bool asked = options.sections.contains(std::string(entry.section));
    if (!asked && !(by_default && entry.on_first_screen)) continue;
    if (!made.insert(entry.make).second) continue;
    Table& table = report.tables.emplace_back(entry.make(profile));
    table.data_only |= !asked && options.by != "op";
    if (asked && table.rows_on_screen != SIZE_MAX)
      table.rows_on_screen = std::max(table.rows_on_screen, kRowsOnRequest / 2);
  }
  add_declared_sections(profile, options, report);
  if (profile.trace.imported) fit_to_import(profile, options, report);
  add_experiments(profile, options, report);
  add_rankings(profile, options, report);
  if (options.top) keep_top(report, *options.top);
  return report;
}

const Table* Report::find_table(std::string_view key) const {
  const auto found = std::ranges::find(tables, key, &Table::key);
  return found == tables.end() ? nullptr : &*found;
}

void keep_top(Report& report, size_t top) {
  for (Table& table : report.tables) {
    if (table.rows_on_screen == SIZE_MAX) continue;
    table.rows_on_screen = SIZE_MAX;
    if (top != 0 && table.rows.size() > top) table.rows.resize(top);
  }
}

}  // namespace opscope::analyze
