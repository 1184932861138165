#include "analyze/declared/sections.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/declared/tables.h"
#include "analyze/units.h"

namespace opscope::analyze {
namespace {

constexpr size_t kRowsOnRequest = 40;

struct Entry {
  std::string_view section;  // empty for all
  Table (*make)(const DeclaredSums&);
  bool on_first_screen = false;
  bool is_main = false;  // of its section, and so the one that a CSV holds
};

constexpr std::array kEntries = {
    Entry{"time", marked_phases_table, true},
    Entry{"", work_summary_table, true},
    Entry{"time", kernel_calls_table},
    Entry{"time", library_tasks_table, true},
    Entry{"time", counters_table},
    Entry{"jit", jit_cache_table},
    Entry{"jit", jit_table, false, true},
    Entry{"memory", memory_traffic_table, false, true},
    Entry{"graph", nodes_table, false, true},
    Entry{"graph", kernel_sequence_table},
    Entry{"compute", throughput_table, false, true},
};

// The tables that say as much about a declared runtime as about ggml.
constexpr std::array<std::string_view, 5> kShared = {"phases", "rows", "roofline", "roofs", "flame"};

void add_facts(const model::Declared& declared, Report& report) {
  const int64_t nodes = std::ranges::count(declared.nodes, false, &model::DeclaredNode::implicit);
  report.summary.push_back({"event_count", Cell(declared.events)});
  report.summary.push_back({"node_count", Cell(nodes)});
  report.summary.push_back({"misuse", declared.misuse});
  report.heading.back() += fmt::format(" · {} events", format_count(static_cast<double>(declared.events)));
  if (nodes > 0) report.heading.back() += fmt::format(" · {} graph nodes", format_count(static_cast<double>(nodes)));

  std::vector<std::string> counts;
  for (const auto& [kind, count] : declared.misuse) {
    counts.push_back(fmt::format("{}: {}", kind, format_count(static_cast<double>(count))));
    std::ranges::replace(counts.back(), '_', ' ');
  }
  if (!counts.empty())
    report.notes.push_back({"misuse", fmt::format("Irregular events ({}).", fmt::join(counts, ", "))});
}

}  // namespace

void add_declared_sections(const Profile& profile, const ReportOptions& options, Report& report) {
  const model::Trace& trace = profile.trace;
  const bool declared_only = is_declared_only(trace);
  if (trace.declared.events == 0 && !options.sections.contains("jit")) return;
  const DeclaredSums sums(profile);
  if (trace.declared.events > 0) add_facts(trace.declared, report);
  std::ranges::move(declared_findings(sums), std::back_inserter(report.findings));
  std::ranges::stable_sort(report.findings, std::greater(), &Finding::cost_ns);

  for (Table& table : report.tables) {
    // With no tokens to count, the table of marked phases says it better.
    table.data_only |= declared_only && (std::ranges::count(kShared, table.key) == 0 || table.key == "phases");
  }
  // The tables of ggml's ops stay first, but for those that come with side files.
  const auto is_late = [](const Table& table) { return table.key == "roofline" || table.key == "flame"; };
  auto place = std::ranges::find_if(report.tables, is_late) - report.tables.begin();
  for (const Entry& entry : kEntries) {
    const bool asked = options.sections.contains(std::string(entry.section));
    const bool unasked = entry.section.empty() || (options.sections.empty() && entry.on_first_screen);
    if (trace.declared.events == 0 ? entry.make != jit_table : !asked && !unasked) continue;
    Table table = entry.make(sums);
    // A ggml program that only marks its phases has no work of its own to sum up.
    table.data_only |= entry.section.empty() && !declared_only && sums.kernels.empty();
    if (asked && table.rows_on_screen != SIZE_MAX)
      table.rows_on_screen = std::max(table.rows_on_screen, kRowsOnRequest);
    if (entry.make == jit_table && table.rows.empty() && options.sections.size() == 1) {
      table.notes = {"The program reported no JIT work. docs/api.md shows how a runtime does that."};
      table.explains_absence = true;
    }
    if (entry.is_main && declared_only && report.main_table == entry.section) report.main_table = table.key;
    const bool leads = declared_only && entry.section.empty();
    report.tables.insert(report.tables.begin() + (leads ? 0 : place), std::move(table));
    ++place;
  }
}

}  // namespace opscope::analyze
