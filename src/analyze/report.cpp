#include "analyze/report.h"

#include <algorithm>

#include "analyze/experiments/experiments.h"
#include "analyze/findings/findings.h"
#include "analyze/summary.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/rankings.h"
#include "analyze/tables/registry.h"
#include "analyze/tables/row_set.h"
#include "base/text.h"

namespace opscope::analyze {
namespace {

constexpr std::array kSections = {
    Section{"time", "Time by phase, op and weight; splits, copies and what a device waits for"},
    Section{"requests", "Each request's tokens and where its time went, and what speculation gains"},
    Section{"devices", "Each GPU's busy time and what it waits for, the critical path, and the traffic between GPUs"},
    Section{"functions", "The functions within each op, the host's calls between graphs, and counters by op"},
    Section{"imbalance", "How unevenly the CPU's threads share each op"},
    Section{"power", "Joules a token, and the clocks, temperature and throttling of GPUs"},
    Section{"jit", "A runtime's cache lookups and compilations"},
    Section{"memory", "Weights, KV cache and compute buffers by backend, and over time"},
    Section{"graph", "The graph's nodes with their parents, time and fusion; also as --format dot"},
    Section{"compute", "Each op's FLOP and byte rates, and the tokens/s that bandwidth allows"},
    Section{"roofline", "The same by shape, and as FILE.roofline.csv and FILE.roofline.svg"},
    Section{"flame", "The heaviest stacks, and all as FILE.flame.svg and FILE.flame.folded"},
    Section{"growth", "Time per token against context depth, by op"},
};

constexpr size_t kRowsOnFirstScreen = 10;
constexpr size_t kRowsOnRequest = 40;

bool is_asked_for(const TableEntry& entry, const ReportOptions& options) {
  return std::ranges::any_of(base::split(entry.sections, ' '),
                             [&](const std::string& section) { return options.sections.contains(section); });
}

bool has_place(const TableEntry& entry, const ReportOptions& options) {
  return entry.sections.empty() || entry.stands_before_rows || is_asked_for(entry, options) ||
         (options.sections.empty() && entry.unasked != Unasked::kLeftOut);
}

void add_table(const TableEntry& entry, const Profile& profile, const ReportOptions& options, Report& report) {
  if (!has_place(entry, options) || !entry.needs(profile)) return;
  Table& table = report.tables.emplace_back(entry.make(profile));
  const bool is_asked = is_asked_for(entry, options);
  const bool is_shown_unasked =
      entry.sections.empty() || (options.sections.empty() && entry.unasked != Unasked::kOnlyInJson &&
                                 (entry.unasked != Unasked::kBesideOps || options.by == "op"));
  const bool gives_way = entry.gives_way && entry.gives_way(profile);
  table.data_only |=
      !(entry.is_shown(profile) || report.main_table == table.key) || !(is_asked || (is_shown_unasked && !gives_way));
  if (!is_asked) return;
  if (table.rows_on_screen != SIZE_MAX) table.rows_on_screen = std::max(table.rows_on_screen, entry.rows_on_request);
  if (entry.is_main && entry.is_main(profile) && report.main_table == entry.sections) report.main_table = table.key;
  if (table.rows.empty() && !entry.if_empty.empty() && options.sections.size() == 1 &&
      !options.sections.contains("time")) {
    table.notes = {std::string(entry.if_empty)};
    table.explains_absence = true;
  }
}

// Programs get the GPU's rows and the host's in one table, and people in two.
void show_sides_apart(const Profile& profile, Report& report) {
  const Table all = report.tables.back();
  report.tables.back().data_only = true;
  for (const bool on_device : {true, false}) {
    Table& side = report.tables.emplace_back(all);
    side.key = on_device ? "device_rows" : "host_rows";
    side.title += on_device ? ", on the GPU" : ", on the host";
    if (on_device)
      side.notes.emplace_back(
          "An op's total runs from its first kernel to its last; its own work leaves out the gaps.");
    *std::ranges::find(side.columns, "share", &Column::key) = share_column(profile.whole_of(on_device));
    std::erase_if(side.rows, [&](const Cells& row) {
      const std::string backend = all.get<std::string>(row, "backend").value_or("");
      return on_device != (all.get<std::string>(row, "kind") == "copy" ||
                           std::ranges::count(profile.survey.device_backends, backend) > 0);
    });
  }
}

void add_rows(const Profile& profile, const ReportOptions& options, Report& report) {
  Table& rows = report.tables.emplace_back(rows_table(profile, grouping_named(options.by)));
  const bool by_default = options.sections.empty();
  rows.data_only = !by_default && !options.sections.contains("time") && !options.chose_grouping;
  // With no ops to group, the rows would be the phases again.
  rows.data_only |= has::phase_totals(profile) && !has::ops(profile) && options.by != "phase";
  rows.rows_on_screen = by_default && !options.chose_grouping ? kRowsOnFirstScreen : kRowsOnRequest;
  if (profile.device_rows_ns && !rows.data_only && options.by != "kernel" && options.by != "phase" &&
      options.by != "function")
    show_sides_apart(profile, report);
}

// Says where the file cannot give what was asked for.
void add_notes_on_options(const Profile& profile, const ReportOptions& options, Report& report) {
  const model::Catalog& catalog = profile.catalog;
  if (!catalog.stacks.empty() && !catalog.ns_per_weight && report.find_table("flame")) {
    report.notes.push_back(
        {"no-unit", "The stacks have no unit, so the flame graph shows a weight of 1 as 1 ns. --weight sets that."});
  }
  if (!catalog.run.covers_all_time && !has::ops(profile) && options.chose_grouping && options.by != "phase" &&
      (options.by != "function" || catalog.stacks.empty()))
    report.notes.push_back({"no-ops", fmt::format("The file has no ops to group by {}.", options.by)});
}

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

Wanted wanted_for(const ReportOptions& options) {
  Wanted wanted{.all_requests = options.top == 0U || options.sections.contains("requests"),
                .longest_runs = options.top_kernels};
  wanted.add(grouping_named(options.by).wanted);
  for (const TableEntry& entry : table_entries()) {
    if (has_place(entry, options)) wanted.add(entry.wanted);
  }
  return wanted;
}

Report make_report(const Profile& profile, const ReportOptions& options) {
  Report report;
  add_summary(profile, report);
  report.findings = find_findings(profile);
  if (options.sections.empty()) report.main_table = "rows";
  if (options.sections.size() == 1 && !options.sections.contains("time")) report.main_table = *options.sections.begin();
  for (const bool before_rows : {true, false}) {
    for (const TableEntry& entry : table_entries()) {
      if (entry.stands_before_rows == before_rows) add_table(entry, profile, options, report);
    }
    if (before_rows) add_rows(profile, options, report);
  }
  add_notes_on_options(profile, options, report);
  add_experiments(profile, options, report);
  add_rankings(profile, options, report);
  if (options.top) keep_top(report, *options.top);
  return report;
}

}  // namespace opscope::analyze
