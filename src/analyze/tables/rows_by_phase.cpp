// A call is one step here, so the spread is that of the time per token.
#include <algorithm>

#include "analyze/tables/grouping.h"
#include "analyze/tables/row_set.h"

namespace opscope::analyze {

Table rows_by_phase(const Profile& profile) {
  RowSet rows;
  double whole_ns = 0;
  for (const Stage& stage : profile.stages) {
    const uint32_t context = profile.number_of(stage.context);
    Row& row = rows.find(stage.phase.name(), std::to_string(context), "phase");
    row.methods.insert(method_name(model::Method::kHostClock));
    row.calls = static_cast<double>(stage.steps.count());
    row.total_ns = profile.filter.picks_rows() ? stage.op_ns : static_cast<double>(stage.total_ns);
    row.self_ns = std::max(row.total_ns - stage.op_ns - stage.cold_ns, 0.0);
    row.extra = {context ? whole(context) : Cell()};
    if (!profile.filter.picks_rows()) row.durations_ns.merge(stage.steps.durations_ns);
    whole_ns += static_cast<double>(stage.total_ns);
  }
  for (const OpTotal& total : profile.totals) {
    rows[total.stage].backends.insert(profile.catalog.strings[profile.group_of(total).backend]);
    rows[total.stage].add_cost(total.cost);
  }
  Table table = rows.to_table(
      "phase", whole_ns,
      {{"context", "context", Unit::kCount, profile.has_several_contexts() ? Column::kAlways : Column::kDataOnly}});
  std::ranges::find(table.columns, "self_ns", &Column::key)->header = "outside ops";
  table.notes.emplace_back("A call is one batch, with the time up to the next.");
  return table;
}

}  // namespace opscope::analyze
