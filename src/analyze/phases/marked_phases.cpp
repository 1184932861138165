#include "analyze/phases/marked_phases.h"

#include <algorithm>

namespace opscope::analyze {

void assign_marked_phases(const model::Trace& trace, Timeline& timeline) {
  std::vector<const model::Span*> phases;
  for (const model::Scope& scope : trace.scopes) {
    if (scope.kind == model::ScopeKind::kPhase) phases.push_back(&trace.spans[scope.span]);
  }
  std::ranges::stable_sort(phases, {}, &model::Span::start_ns);

  std::vector<const model::Span*> open;
  auto next = phases.begin();
  for (Step& step : timeline.steps) {
    const model::Span& own = trace.spans[step.span];
    for (; next != phases.end() && (*next)->start_ns <= own.start_ns; ++next) open.push_back(*next);
    std::erase_if(open, [&](const model::Span* phase) { return phase->end_ns() <= own.start_ns; });
    const model::Span* innermost = nullptr;
    for (const model::Span* phase : open) {
      const bool has_own = innermost && innermost->track == own.track;
      const bool same_process = trace.tracks[phase->track].process == trace.tracks[own.track].process;
      if (phase->track == own.track || (same_process && !has_own)) innermost = phase;
    }
    if (!innermost) continue;
    step.marked = Phase(trace.name_of(*innermost));
    if (step.phase != Phase::kCompute) continue;
    step.phase = *step.marked;
    // The time up to the next step counts only as far as the phase goes.
    step.end_ns = std::min(step.end_ns, std::max(innermost->end_ns(), own.end_ns()));
  }
}

}  // namespace opscope::analyze
