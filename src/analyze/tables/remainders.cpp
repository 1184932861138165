#include "analyze/tables/remainders.h"

namespace opscope::analyze {

namespace {

// In the stage's graphs, but not in their kernels.
double compile_time(const Profile& profile, const Stage& stage) {
  const model::Trace& trace = profile.trace;
  double total_ns = 0;
  std::vector<int64_t> counted_until_ns(trace.declared.scopes.empty() ? 0 : trace.tracks.size());
  for (const model::Scope& scope : trace.declared.scopes) {
    if (scope.kind != model::ScopeKind::kJitCompile ||
        profile.stage_of_span(scope.span) != &stage - profile.stages.data())
      continue;
    const model::Span& span = trace.spans[scope.span];
    uint32_t outer = span.parent;
    while (outer != model::kNone && trace.spans[outer].kind == model::SpanKind::kTask)
      outer = trace.spans[outer].parent;
    if (outer == model::kNone || trace.spans[outer].kind != model::SpanKind::kGraph) continue;
    int64_t& until_ns = counted_until_ns[span.track];
    total_ns += static_cast<double>(profile.filter.clipped_ns(std::max(span.start_ns, until_ns), span.end_ns()));
    until_ns = std::max(until_ns, span.end_ns());
  }
  return total_ns;
}

}  // namespace

std::vector<Remainder> remainders_of(const Profile& profile, const Stage& stage) {
  if (profile.trace.imported) return {};
  const auto spent = [&](Activity activity) { return static_cast<double>(stage.budget[activity]); };
  std::vector<Remainder> remainders;
  double in_graph_ns =
      spent(Activity::kDeviceSplit) + spent(Activity::kHostSplit) + spent(Activity::kInGraph) - stage.op_ns;
  for (const auto& [backend, ns] : stage.untimed_ns) {
    remainders.push_back({"(ops not timed)", profile.trace.strings[backend], static_cast<double>(ns)});
    in_graph_ns -= static_cast<double>(ns);
  }
  const double compile_ns = compile_time(profile, stage);
  remainders.push_back({"(compiling)", "", compile_ns});
  remainders.push_back({"(in graph, between ops)", "", in_graph_ns - compile_ns});
  remainders.push_back({stage.phase == Phase::kLoad ? "(loading)" : "(graph building)", "", spent(Activity::kInCall)});
  remainders.push_back({"(sampling)", "", spent(Activity::kSampling)});
  remainders.push_back({"(between graphs)", "", spent(Activity::kBetween)});
  // Devices that work at the same time can have more op time than the graph lasted.
  std::erase_if(remainders, [](const Remainder& remainder) { return remainder.ns < 1; });
  return remainders;
}

}  // namespace opscope::analyze
