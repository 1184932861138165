// Threads go by ggml's numbers, since it may start new ones for every graph.
#include <fmt/core.h>

#include <algorithm>

#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"

namespace opscope::analyze {

Table rows_by_thread(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  RowSet rows;
  const model::Split* current = nullptr;
  std::vector<size_t> row_of_thread;
  const auto enter = [&](const model::Split& split, const model::Span& op) {
    current = &split;
    row_of_thread.clear();
    const model::Track& track = trace.tracks[op.track];
    const std::string& backend = trace.strings[split.backend];
    for (uint32_t thread = 0; thread < std::max(split.timed_threads, 1U); ++thread) {
      std::string name = track.on_device || trace.imported || trace.groups[op.subject].declared
                             ? trace.strings[track.name]
                             : fmt::format("thread {}", thread);
      if (trace.run.processes.size() > 1) name += fmt::format(" of process {}", trace.run.processes[track.process].pid);
      Row& row = rows[row_of_thread.emplace_back(rows.index_of(name, backend, "thread"))];
      row.backends.insert(backend);
      row.methods.insert(method_name(op.method));
      if ((split.timed_threads > 0 || split.threads == 1) && !row.wait_ns) row.wait_ns = 0;
    }
  };
  profile.for_each_op([&](uint32_t /*total*/, const model::Span& op, Weight weight, const model::Split& split) {
    if (current != &split) enter(split, op);
    const auto threads = trace.threads_of(split, static_cast<size_t>(&op - &trace.ops[split.first_op]));
    for (size_t thread = 0; thread < row_of_thread.size(); ++thread) {
      Row& row = rows[row_of_thread[thread]];
      const int64_t nested_ns =
          trace.imported.nested_ns.empty() ? 0 : trace.imported.nested_ns[static_cast<size_t>(&op - trace.ops.data())];
      const float duration_ns = threads.empty() ? static_cast<float>(op.duration_ns - nested_ns)
                                                : threads[thread].work_ns + threads[thread].wait_ns;
      row.calls += weight.calls;
      row.total_ns += weight.time * duration_ns;
      if (!threads.empty()) *row.wait_ns += threads[thread].wait_ns;
      row.durations_ns.push_back(duration_ns);
    }
  });
  Table table = rows.to_table("thread", profile.rows_ns);
  for (Column& column : table.columns) {
    if (column.key == "self_ns" || column.key == "wait_ns") column.drop_order = Column::kAlways;
  }
  table.notes.emplace_back("Self is a thread's work, and wait its time at barriers.");
  return table;
}

}  // namespace opscope::analyze
