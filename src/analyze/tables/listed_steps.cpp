#include <algorithm>

#include "analyze/phases/program_phases.h"
#include "analyze/profile/has.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table listed_steps_table(const Profile& profile) {
  const bool are_stated = has::stated_runs(profile);
  Table table{"steps", are_stated ? "Each step or run" : "Sampling steps and VAE tiles", {}, {}, {}};
  table.columns = {{"phase", "phase", Unit::kText, are_stated ? Column::kDataOnly : Column::kAlways},
                   {"number", are_stated ? "number" : "step or tile", Unit::kCount},
                   {"graphs", "graphs", Unit::kCount, are_stated ? Column::kDataOnly : Column::kAlways},
                   {"start_ns", "start", Unit::kTime, 1},
                   {"total_ns", "time", Unit::kTime}};
  std::map<Phase, int64_t> counts;
  for (const ListedStep& step : profile.listed_steps)
    table.rows.push_back({step.phase.name(), ++counts[step.phase], step.graphs, step.start_ns, step.total_ns});
  table.rows_on_screen = are_stated ? 5 : 60;
  if (!profile.has_progress_marks && counts.contains(Phase(kSamplingPhase)))
    table.notes.emplace_back("The program's reports of progress were not seen, so each graph counts as a step.");
  return table;
}

}  // namespace opscope::analyze
