#include <algorithm>

#include "analyze/phases/program_phases.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {

Table diffusion_steps_table(const Profile& profile) {
  Table table{"steps", "Sampling steps and VAE tiles", {}, {}, {}};
  table.columns = {{"phase", "phase"},
                   {"number", "step or tile", Unit::kCount},
                   {"graphs", "graphs", Unit::kCount},
                   {"start_ns", "start", Unit::kTime, 1},
                   {"total_ns", "time", Unit::kTime}};
  std::map<Phase, int64_t> counts;
  for (const DiffusionStep& step : profile.diffusion_steps)
    table.rows.push_back({step.phase.name(), ++counts[step.phase], step.graphs, step.start_ns, step.total_ns});
  table.rows_on_screen = 60;
  if (!profile.has_progress_marks && counts.contains(Phase(kSamplingPhase)))
    table.notes.emplace_back("The program's reports of progress were not seen, so each graph counts as a step.");
  return table;
}

}  // namespace opscope::analyze
