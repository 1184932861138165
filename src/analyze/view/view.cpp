#include "analyze/view/view.h"

#include <fmt/format.h>

#include "analyze/tables/flame.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/tables.h"
#include "analyze/view/series.h"
#include "analyze/view/timeline_rows.h"
#include "table/units.h"

namespace opscope::analyze {
namespace {

constexpr size_t kMaxStagesWithTables = 32;
constexpr size_t kMaxRowsOfTable = 5000;
constexpr double kLeastShareOfFrame = 1e-7;

// The page draws the memory of the whole run, and ranked tables lose only their least rows.
void shorten(Table& table) {
  const size_t count = table.rows.size();
  if (count <= kMaxRowsOfTable) return;
  const bool is_series = table.key == "memory_over_time";
  if (is_series) {
    const auto bytes = [&](size_t i) { return table.get<int64_t>(table.rows[i], "total_bytes").value_or(0); };
    std::vector<Cells> peaks;
    for (const size_t i : peaks_among(count, kMaxRowsOfTable, bytes)) peaks.push_back(table.rows[i]);
    table.rows = std::move(peaks);
  } else {
    table.rows.resize(kMaxRowsOfTable);
  }
  table.notes.push_back(fmt::format("The page holds {} of {} rows; `opscope report --all --top 0` has them all.",
                                    is_series ? "the peaks" : "the first " + format_count(kMaxRowsOfTable),
                                    format_count(static_cast<double>(count))));
}

void add_frames(const FlameNode& node, int64_t depth, double least_ns, Table& table) {
  table.rows.push_back({depth, node.name, whole(node.total_ns), whole(node.self_ns)});
  for (const FlameNode& child : node.children) {
    if (child.total_ns >= least_ns) add_frames(child, depth + 1, least_ns, table);
  }
}

// The flame graph, depth first. A frame too narrow to be seen is left out, but still counts in its parent.
Table frames_table(const Profile& profile) {
  const Unit unit = profile.catalog.stacks.empty() || profile.catalog.ns_per_weight ? Unit::kTime : Unit::kCount;
  Table table{"frames", "", {{"depth", ""}, {"name", ""}, {"total", "", unit}, {"self", "", unit}}, {}, {}};
  const FlameNode root = flame_tree(profile);
  add_frames(root, 0, root.total_ns * kLeastShareOfFrame, table);
  return table;
}

void add_tables(const Profile& alone, StageView& view) {
  view.rows_ns = alone.rows_ns;
  view.tables = {rows_table(alone, grouping_named("op")), weights_table(alone), graph_table(alone)};
  for (Table& table : view.tables) shorten(table);
}

std::vector<StageView> stage_views(const Profile& profile) {
  std::vector<int64_t> longest_ns;
  for (const Stage& stage : profile.stages) longest_ns.push_back(stage.total_ns);
  std::ranges::sort(longest_ns, std::greater());
  const int64_t least_ns = longest_ns.size() > kMaxStagesWithTables ? longest_ns[kMaxStagesWithTables] + 1 : 0;

  std::vector<StageView> views;
  for (const Stage& stage : profile.stages) {
    views.push_back({profile.stage_name(stage), stage_cells(profile, stage), static_cast<double>(stage.total_ns), {}});
    if (profile.stages.size() > 1 && profile.counts_in_rows(stage) && stage.total_ns >= least_ns)
      add_tables(profile.only(static_cast<uint32_t>(views.size() - 1)), views.back());
  }
  return views;
}

ReportOptions every_section() {
  ReportOptions options;
  for (const Section& section : sections()) options.sections.emplace(section.name);
  return options;
}

}  // namespace

Wanted wanted_for_view() {
  Wanted wanted = wanted_for(every_section());
  wanted.add({.threads = true, .ops_of_steps = true, .nested_stacks = true, .page_series = true});
  return wanted;
}

RunView make_view(const FilteredRun& run, const Profile& profile, size_t max_spans) {
  RunView view{run.name, make_report(profile, every_section()), {}, stage_views(profile), {}};
  if (profile.survey.has_thread_times) {
    view.report.tables.push_back(rows_table(profile, grouping_named("thread")));
    view.report.tables.back().key = "threads";
  }

  Subjects subjects;
  view.data = {breakdown_table(profile, subjects), steps_table(profile), frames_table(profile),
               counter_points_table(profile, view.report)};
  add_timeline(run, profile, max_spans, subjects, view);
  view.data.push_back(subjects.to_table());
  for (Table& table : view.report.tables) shorten(table);
  return view;
}

}  // namespace opscope::analyze
