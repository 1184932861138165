#include "analyze/imported_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/names.h"
#include "analyze/tables/imported.h"
#include "analyze/tables/tables.h"
#include "analyze/units.h"

namespace opscope::analyze {
namespace {

void set_fact(Report& report, const std::string& key, Cell value) {
  const auto found = std::ranges::find(report.summary, key, &Fact::key);
  (found == report.summary.end() ? report.summary.emplace_back(Fact{key, {}}) : *found).value = std::move(value);
}

std::string describe_source(const model::Trace& trace) {
  std::vector<std::string> parts;
  for (const char* key : {"model", "model_type", "backend", "backends", "gpu_info"}) {
    if (const auto found = trace.imported.settings.find(key); found != trace.imported.settings.end())
      parts.push_back(found->second);
  }
  for (const model::Device& device : trace.run.devices) parts.push_back(device.description);
  parts.push_back(trace.run.cpu);
  for (const auto& [program, version] : trace.run.versions)
    parts.push_back(program + (program == "profiler" ? " version " : " ") + version);
  std::erase(parts, "");
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return fmt::format("{}", fmt::join(parts, " · "));
}

void sum_up(const Profile& profile, Report& report) {
  const model::Trace& trace = profile.trace;
  double op_ns = 0;
  double op_count = 0;
  for (const Stage& stage : profile.stages) {
    op_ns += stage.op_ns;
    op_count += stage.op_count;
  }
  double kernel_ns = 0;
  for (const model::Span& kernel : trace.kernel_runs) kernel_ns += static_cast<double>(kernel.duration_ns);
  double weight = 0;
  for (const model::Stack& stack : trace.imported.stacks) weight += stack.weight;
  const bool has_ops = !trace.ops.empty() || !trace.imported.tallies.empty();
  const bool is_counted = std::ranges::count(trace.imported.tallies, 0, &model::OpTally::calls) == 0;

  std::vector<std::string> totals;
  if (trace.run.wall_ns > 0)
    totals.push_back(format_time(static_cast<double>(trace.run.wall_ns)) + (trace.spans.empty() ? " in all" : " wall"));
  if (has_ops)
    totals.push_back(fmt::format("{} in {}ops", format_time(op_ns), is_counted ? format_count(op_count) + " " : ""));
  if (trace.spans.empty()) {
    totals.emplace_back("totals only, with no timeline");
    set_fact(report, "graph_ns", {});
    if (trace.run.wall_ns == 0) set_fact(report, "wall_ns", {});
    if (trace.imported.tallied_graphs == 0) set_fact(report, "graph_count", {});
  }
  if (!has_ops) set_fact(report, "op_ns", {});
  if (!has_ops || !is_counted) set_fact(report, "op_count", {});
  if (!trace.kernel_runs.empty()) {
    totals.push_back(fmt::format("{} in {} kernels", format_time(kernel_ns),
                                 format_count(static_cast<double>(trace.kernel_runs.size()))));
    set_fact(report, "kernel_ns", whole(kernel_ns));
    set_fact(report, "kernel_count", whole(trace.kernel_runs.size()));
  }
  if (!trace.imported.stacks.empty()) {
    totals.insert(totals.begin(),
                  fmt::format("a weight of {} in {} stacks", format_count(weight), trace.imported.stacks.size()));
    set_fact(report, "weight", weight);
  }
  report.summary.push_back({"settings", trace.imported.settings});
  report.heading = {fmt::format("Imported from {}", fmt::join(trace.imported.formats, ", ")), describe_source(trace),
                    fmt::format("{}", fmt::join(totals, " · "))};
  std::erase(report.heading, "");
}

// A hot phone takes longer for each step than for the one before.
std::optional<Finding> steps_slow_down(const model::Imported& imported) {
  for (const model::LoggedStage& stage : imported.stages) {
    const std::vector<int64_t>& steps = stage.samples_ns;
    if (stage.name != "step" || steps.size() < 3 || !std::ranges::is_sorted(steps)) continue;
    const auto first_ns = static_cast<double>(steps.front());
    const auto last_ns = static_cast<double>(steps.back());
    if (last_ns < 1.03 * first_ns) continue;
    return Finding{
        "slowing-down",
        fmt::format("Each of the {} sampling steps is slower than the one before, from {} to {} ({} more).",
                    steps.size(), format_time(first_ns), format_time(last_ns), format_share(last_ns / first_ns - 1)),
        "The device may be heating up. Let it cool between runs that you compare.",
        stage.total_ns - steps.front() * std::ssize(steps)};
  }
  return std::nullopt;
}

// With all matrix products on a device, any other op on the CPU is there for want of a kernel.
std::optional<Finding> ops_fall_back(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  std::map<std::string, double> ns_of_op;
  double host_ns = 0;
  bool device_multiplies = false;
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    const bool multiplies = is_matrix_product(trace, main_node(trace, group));
    if (multiplies && !total.on_device) return std::nullopt;
    device_multiplies = device_multiplies || multiplies;
    const std::string op = op_name(trace, group);
    if (trace.strings[group.backend] != "CPU" || op == "GET_ROWS" || op.starts_with("copy_")) continue;
    ns_of_op[op] += total.total_ns;
    host_ns += total.total_ns;
  }
  if (!device_multiplies || ns_of_op.empty() || host_ns < 0.03 * profile.rows_ns) return std::nullopt;
  return Finding{
      "cpu-fallback",
      fmt::format("{} ran on the CPU though every matrix product is on the device. Such ops take {} of the time.",
                  largest_first(ns_of_op, std::identity()).front()->first, format_share(host_ns / profile.rows_ns)),
      "The device may have no kernel for its types or shapes, which `--by shape --backend CPU` shows.",
      static_cast<int64_t>(host_ns)};
}

void add_findings(const Profile& profile, Report& report) {
  std::vector<Finding> found;
  for (const model::Warning& warning : profile.trace.imported.warnings)
    found.push_back({warning.id, warning.text, warning.advice, warning.cost_ns});
  if (auto slowing = steps_slow_down(profile.trace.imported)) found.push_back(std::move(*slowing));
  if (auto fallback = profile.filter.picks_rows() ? std::nullopt : ops_fall_back(profile))
    found.push_back(std::move(*fallback));
  report.findings.insert(report.findings.begin(), found.begin(), found.end());
}

}  // namespace

void fit_to_import(const Profile& profile, const ReportOptions& options, Report& report) {
  const model::Trace& trace = profile.trace;
  sum_up(profile, report);
  add_findings(profile, report);

  const auto phases = std::ranges::find(report.tables, "phases", &Table::key);
  const bool shows_phases = !phases->data_only;
  phases->data_only |= !trace.imported.stages.empty() || trace.calls.empty();
  // With no ops to group, the rows are the stages again.
  if (!trace.imported.stages.empty() && trace.ops.empty() && trace.imported.tallies.empty())
    std::ranges::find(report.tables, "rows", &Table::key)->data_only |= options.by != "phase";
  if (!trace.imported.stages.empty())
    report.tables.insert(phases + 1, stages_table(profile))->data_only = !shows_phases;
  for (Table& table : report.tables) {
    table.data_only |= table.key == "token_time" && trace.calls.empty();
    const auto self = std::ranges::find(table.columns, "self_ns", &Column::key);
    if (self != table.columns.end() && options.by != "kernel" && !trace.imported.nested_ns.empty())
      self->drop_order = Column::kAlways;
  }

  if (!trace.imported.stacks.empty() && !trace.imported.ns_per_weight && report.find_table("flame"))
    report.notes.push_back(
        {"no-unit", "The stacks have no unit, so the flame graph shows a weight of 1 as 1 ns. --weight sets that."});
  if (trace.spans.empty() && (profile.filter.from_ns > 0 || profile.filter.to_ns < INT64_MAX))
    report.notes.push_back({"no-timeline", "--from and --to have no effect, because the file has no timeline."});
  const auto is_task = [](const model::Span& span) { return span.kind == model::SpanKind::kTask; };
  if (trace.ops.empty() && trace.kernel_runs.empty() && std::ranges::any_of(trace.spans, is_task)) {
    report.notes.push_back({"only-tasks",
                            "The file has annotations, calls or asynchronous spans, but no ops. `opscope view` draws "
                            "them, and `opscope query` has them in `spans`."});
  }
  if (trace.ops.empty() && trace.imported.tallies.empty() && options.chose_grouping && options.by != "phase")
    report.notes.push_back({"no-ops", fmt::format("The file has no ops to group by {}.", options.by)});
}

}  // namespace opscope::analyze
