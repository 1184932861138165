// Each thread's share of the ops, and its waits at barriers.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"

namespace opscope::analyze {

Table rows_by_thread(const Profile& profile) {
  RowSet rows;
  for (const ThreadTotal& thread : profile.threads) {
    Row& row = rows.find(thread.name, thread.backend, "thread");
    if (std::ranges::count(profile.survey.device_backends, thread.backend) > 0)
      row.own_whole_ns = profile.device_rows_ns;
    row.backends.insert(thread.backend);
    row.methods.insert(method_name(thread.method, thread.sampled_team.has_value()));
    row.calls += thread.calls;
    row.total_ns += thread.total_ns + thread.cold_ns;
    if (thread.wait_ns) row.wait_ns = row.wait_ns.value_or(0) + *thread.wait_ns + thread.cold_wait_ns;
    row.durations_ns.merge(thread.durations_ns);
  }
  Table table = rows.to_table("thread", profile.whole_of(false));
  for (Column& column : table.columns) {
    if (column.key == "self_ns" || column.key == "wait_ns") column.drop_order = Column::kAlways;
  }
  table.notes.emplace_back("A thread's wait is its time at barriers, until the others have finished the op.");
  if (std::ranges::any_of(profile.threads, [](const ThreadTotal& it) { return it.sampled_team.has_value(); }))
    table.notes.emplace_back("Threads were timed in a sample of the graphs; `run --cpu every` times them in all.");
  if (table.rows.empty() && std::ranges::any_of(profile.splits, &SplitTotal::was_passed_over)) {
    table.notes = {"No graph had its threads timed here. Widen the window, or record with --cpu every."};
    table.explains_absence = true;
  }
  return table;
}

}  // namespace opscope::analyze
