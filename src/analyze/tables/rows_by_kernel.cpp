// Kernels that were timed one by one get a row each. Otherwise an op's kernels share its row.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/names.h"
#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"

namespace opscope::analyze {
namespace {

// A row shows the launch, and names the ops, that took most of its time.
struct Usage {
  std::map<uint32_t, double> ns_of_kernel;
  std::map<uint32_t, double> ns_of_group;
  double queued_runs = 0;
  double until_submitted_ns = 0;
  double until_start_ns = 0;
};

void add_queueing(const model::Trace& trace, const model::Span& run, Usage& usage) {
  const auto index = static_cast<uint32_t>(&run - trace.kernel_runs.data());
  const auto found = std::ranges::lower_bound(trace.queueing, index, {}, &model::Queueing::kernel_run);
  if (found == trace.queueing.end() || found->kernel_run != index) return;
  ++usage.queued_runs;
  usage.until_submitted_ns += static_cast<double>(found->submitted_ns - found->queued_ns);
  usage.until_start_ns += static_cast<double>(run.start_ns - found->queued_ns);
}

std::vector<Cell> describe(const model::Trace& trace, const Usage& usage) {
  std::map<std::string, double> ns_of_op;
  for (const auto& [group, ns] : usage.ns_of_group) ns_of_op[op_name(trace, trace.groups[group])] += ns;
  std::vector<std::string> ops;
  for (const auto& [op, ns] : ns_of_op) ops.push_back(op);
  std::ranges::stable_sort(ops, std::greater(), [&](const std::string& op) { return ns_of_op[op]; });

  const auto by_time = [](const auto& entry) { return entry.second; };
  const model::Kernel& kernel = trace.kernels[std::ranges::max_element(usage.ns_of_kernel, {}, by_time)->first];
  const auto dimensions = [](const auto& extents) {
    return extents[0] ? Cell(fmt::format("{}", fmt::join(extents, "x"))) : Cell();
  };
  const auto known = [](int64_t value) { return value < 0 ? Cell() : Cell(value); };
  return {fmt::format("{}", fmt::join(ops, " ")),
          dimensions(kernel.grid),
          dimensions(kernel.block),
          known(kernel.registers),
          known(kernel.shared_bytes),
          whole(usage.until_submitted_ns / usage.queued_runs),
          whole(usage.until_start_ns / usage.queued_runs)};
}

}  // namespace

Table rows_by_kernel(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  const Naming& naming = grouping_named("kernel").naming;
  std::vector<bool> has_kernel_runs(trace.groups.size());
  for (const model::Span& run : trace.kernel_runs) has_kernel_runs[trace.ops[run.parent].subject] = true;
  // A framework's host ops only launch its kernels, and do not stand in for any.
  const bool only_kernels = !trace.imported.nested_ns.empty() && !trace.kernel_runs.empty();
  RowSet rows;
  add_named_rows(
      profile, naming, [&](const OpTotal& total) { return !has_kernel_runs[total.group] && !only_kernels; }, rows);

  std::map<size_t, Usage> usage;
  bool shared_rows = false;
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    if (group.kernels.empty() || has_kernel_runs[total.group]) continue;
    Usage& its = usage[rows.index_of(naming.of_op(profile, group), trace.strings[group.backend], "op")];
    // An op's last kernel is as a rule its main one; those before it prepare the inputs.
    its.ns_of_kernel[group.kernels.back()] += total.total_ns;
    its.ns_of_group[total.group] += total.total_ns;
    shared_rows = shared_rows || group.kernels.size() > 1;
  }

  std::map<std::pair<model::StringId, model::StringId>, size_t> row_of_name;
  profile.for_each_op([&](uint32_t /*total*/, const model::Span& op, Weight weight, const model::Split& split) {
    if (!has_kernel_runs[op.subject]) return;
    const auto index = static_cast<uint32_t>(&op - trace.ops.data());
    for (auto run = std::ranges::lower_bound(trace.kernel_runs, index, {}, &model::Span::parent);
         run != trace.kernel_runs.end() && run->parent == index; ++run) {
      const model::StringId name = trace.kernels[run->subject].name;
      const auto [entry, is_new] = row_of_name.try_emplace({name, split.backend});
      if (is_new) {
        entry->second = rows.index_of(trace.strings[name], trace.strings[split.backend], "kernel");
        rows[entry->second].backends.insert(trace.strings[split.backend]);
        rows[entry->second].methods.insert(method_name(run->method));
      }
      Row& row = rows[entry->second];
      const double ns = weight.time * static_cast<double>(run->duration_ns);
      row.calls += weight.calls;
      row.total_ns += ns;
      row.add_sample(static_cast<float>(run->duration_ns), weight.calls);
      usage[entry->second].ns_of_kernel[run->subject] += ns;
      usage[entry->second].ns_of_group[op.subject] += ns;
      add_queueing(trace, *run, usage[entry->second]);
    }
  });
  for (const auto& [row, its] : usage) rows[row].extra = describe(trace, its);
  // The gaps between an op's kernels are in no kernel's row.
  for (const OpTotal& total : profile.totals) {
    if (has_kernel_runs[total.group] && total.wait_ns > 0 && !only_kernels)
      rows.find("(in op, between kernels)", "", "other").total_ns += total.wait_ns;
  }

  const int shown = usage.empty() ? Column::kDataOnly : 4;
  double whole_ns = profile.rows_ns;
  for (const OpTotal& total : profile.totals)
    whole_ns -= !only_kernels ? 0 : has_kernel_runs[total.group] ? total.wait_ns : total.total_ns - total.nested_ns;
  Table table =
      rows.to_table("kernel", whole_ns,
                    {{"ops", "ops", Unit::kText, usage.empty() ? Column::kDataOnly : 2},
                     {"grid", "grid", Unit::kText, shown},
                     {"block", "block", Unit::kText, shown},
                     {"registers", "regs", Unit::kCount, shown},
                     {"shared_bytes", "shared", Unit::kBytes, shown},
                     {"mean_until_submitted_ns", "", Unit::kTime, Column::kDataOnly},
                     {"mean_until_start_ns", "in queue", Unit::kTime, trace.queueing.empty() ? Column::kDataOnly : 3}});
  table.names_dropped_columns = !usage.empty();
  if (shared_rows)
    table.notes.emplace_back("Kernels joined by + were timed together, as one op. `run --gpu exact` times each.");
  if (usage.empty()) table.notes.emplace_back("This run launched no device kernels, so its ops stand in for them.");
  return table;
}

}  // namespace opscope::analyze
