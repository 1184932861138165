#include <algorithm>

#include "analyze/program_phases.h"
#include "analyze/tables/serving.h"

namespace opscope::analyze {

// With guidance a sampling step has several graphs, and ends where the program reports progress.
Table diffusion_steps_table(const Profile& profile) {
  struct Piece {
    Phase phase;
    int64_t start_ns;
    int64_t total_ns = 0;
    int64_t graphs = 0;
  };
  const Phase sampling = phase_named(kSamplingPhase);
  const Phase vae = phase_named(kVaePhase);
  std::vector<int64_t> progress_ns;
  for (const model::Mark& mark : profile.trace.marks) {
    if (mark.kind == model::MarkKind::kProgress) progress_ns.push_back(mark.time_ns);
  }
  const auto reports_before = [&](int64_t ns) { return std::ranges::lower_bound(progress_ns, ns); };

  std::vector<Piece> pieces;
  for (size_t index = 0; index < profile.timeline.steps.size(); ++index) {
    const Step& step = profile.timeline.steps[index];
    if ((step.phase != sampling && step.phase != vae) || step.marked || profile.stage_of_step[index] == model::kNone)
      continue;
    const bool continues = step.phase == sampling && !pieces.empty() && pieces.back().phase == sampling &&
                           !progress_ns.empty() &&
                           reports_before(pieces.back().start_ns) == reports_before(step.start_ns);
    if (!continues) pieces.push_back({step.phase, step.start_ns});
    pieces.back().total_ns += step.duration_ns();
    pieces.back().graphs += step.graphs;
  }

  Table table{"steps", "Sampling steps and VAE tiles", {}, {}, {}};
  table.columns = {{"phase", "phase"},
                   {"number", "step or tile", Unit::kCount},
                   {"graphs", "graphs", Unit::kCount},
                   {"start_ns", "start", Unit::kTime, 1},
                   {"total_ns", "time", Unit::kTime}};
  std::map<Phase, int64_t> counts;
  for (const Piece& piece : pieces)
    table.rows.push_back({name_of(piece.phase), ++counts[piece.phase], piece.graphs, piece.start_ns, piece.total_ns});
  table.rows_on_screen = 60;
  if (progress_ns.empty() && counts.contains(sampling))
    table.notes.emplace_back("The program's reports of progress were not seen, so each graph counts as a step.");
  return table;
}

}  // namespace opscope::analyze
