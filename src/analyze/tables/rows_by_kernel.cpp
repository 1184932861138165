// Kernels that were timed one by one get a row each. Otherwise an op's kernels share its row.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/naming/names.h"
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

std::vector<Cell> describe(const model::Catalog& catalog, const Usage& usage) {
  std::map<std::string, double> ns_of_op;
  for (const auto& [group, ns] : usage.ns_of_group) ns_of_op[op_name(catalog, catalog.groups[group])] += ns;
  std::vector<std::string> ops;
  for (const auto& [op, ns] : ns_of_op) ops.push_back(op);
  std::ranges::stable_sort(ops, std::greater(), [&](const std::string& op) { return ns_of_op[op]; });

  const auto by_time = [](const auto& entry) { return entry.second; };
  const model::Kernel& kernel = catalog.kernels[std::ranges::max_element(usage.ns_of_kernel, {}, by_time)->first];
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

void add_kernel(const Profile& profile, const OpTotal& total, const KernelTotal& kernel, RowSet& rows,
                std::map<size_t, Usage>& usage) {
  const std::string& backend = profile.catalog.strings[profile.group_of(total).backend];
  const size_t index = rows.index_of(profile.catalog.strings[kernel.name], backend, "kernel");
  Row& row = rows[index];
  row.backends.insert(backend);
  row.methods.insert(method_name(kernel.method));
  row.calls += kernel.calls;
  row.total_ns += kernel.total_ns;
  row.durations_ns.merge(kernel.durations_ns);
  Usage& its = usage[index];
  for (const auto& [launch, ns] : kernel.ns_of_launch) its.ns_of_kernel[launch] += ns;
  its.ns_of_group[total.group] += kernel.total_ns;
  its.queued_runs += kernel.queued_runs;
  its.until_submitted_ns += kernel.until_submitted_ns;
  its.until_start_ns += kernel.until_start_ns;
}

}  // namespace

Table rows_by_kernel(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  const Naming& naming = grouping_named("kernel").naming;
  // A framework's host ops only launch its kernels, and do not stand in for any.
  const bool only_kernels = profile.device_rows_ns && profile.survey.kernel_runs > 0;
  RowSet rows;
  add_named_rows(
      profile, naming, [&](const OpTotal& total) { return total.kernels.empty() && !only_kernels; }, rows);

  std::map<size_t, Usage> usage;
  bool shared_rows = false;
  for (const OpTotal& total : profile.totals) {
    const model::OpGroup& group = profile.group_of(total);
    if (group.kernels.empty() || !total.kernels.empty()) continue;
    Usage& its = usage[rows.index_of(naming.of_op(profile, group), catalog.strings[group.backend], "op")];
    // An op's last kernel is as a rule its main one; those before it prepare the inputs.
    its.ns_of_kernel[group.kernels.back()] += total.total_ns;
    its.ns_of_group[total.group] += total.total_ns;
    shared_rows = shared_rows || group.kernels.size() > 1;
  }

  for (const OpTotal& total : profile.totals) {
    for (const KernelTotal& kernel : total.kernels) add_kernel(profile, total, kernel, rows, usage);
  }
  for (const auto& [row, its] : usage) rows[row].extra = describe(catalog, its);
  // The gaps between an op's kernels are in no kernel's row.
  for (const OpTotal& total : profile.totals) {
    if (!total.kernels.empty() && total.wait_ns > 0 && !only_kernels)
      rows.find("(in op, between kernels)", "", "other").total_ns += total.wait_ns;
  }

  const int shown = usage.empty() ? Column::kDataOnly : 4;
  double whole_ns = profile.rows_ns;
  for (const OpTotal& total : profile.totals)
    whole_ns -= !only_kernels ? 0 : !total.kernels.empty() ? total.wait_ns : total.total_ns - total.nested_ns;
  rows.share_one_whole();
  Table table = rows.to_table(
      "kernel", whole_ns,
      {{"ops", "ops", Unit::kText, usage.empty() ? Column::kDataOnly : 2},
       {"grid", "grid", Unit::kText, shown},
       {"block", "block", Unit::kText, shown},
       {"registers", "regs", Unit::kCount, shown},
       {"shared_bytes", "shared", Unit::kBytes, shown},
       {"mean_until_submitted_ns", "", Unit::kTime, Column::kDataOnly},
       {"mean_until_start_ns", "in queue", Unit::kTime, profile.survey.has_queueing ? 3 : Column::kDataOnly}});
  table.names_dropped_columns = !usage.empty();
  if (shared_rows)
    table.notes.emplace_back("Kernels joined by + were timed together, as one op. `run --gpu exact` times each.");
  if (usage.empty()) table.notes.emplace_back("This run launched no device kernels, so its ops stand in for them.");
  return table;
}

}  // namespace opscope::analyze
