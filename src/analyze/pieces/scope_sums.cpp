#include "analyze/pieces/scope_sums.h"

#include <algorithm>

namespace opscope::analyze {
namespace {

using model::kNone;
using model::ScopeKind;
using model::StringId;

void count(Calls& calls, int64_t duration_ns, int64_t bytes, std::optional<int64_t> ops) {
  ++calls.count;
  calls.total_ns += static_cast<double>(duration_ns);
  calls.bytes += static_cast<double>(bytes);
  calls.ops = calls.ops && ops ? std::optional(*calls.ops + static_cast<double>(*ops)) : std::nullopt;
}

template <class Sum>
void put_largest_first(std::vector<Sum>& sums) {
  std::stable_sort(sums.begin(), sums.end(),
                   [](const Sum& a, const Sum& b) { return a.all.total_ns > b.all.total_ns; });
}

void add_kernels(const Selection& selection, ScopeSums& sums) {
  const model::Trace& trace = selection.trace;
  std::map<std::array<StringId, 3>, size_t> known;
  int64_t first_ns = INT64_MAX;
  int64_t last_ns = 0;
  for (const model::KernelCall& call : trace.kernel_calls) {
    if (!selection.admits(call)) continue;
    const model::Span& op = trace.ops[trace.splits[call.split].first_op];
    const model::OpGroup& group = trace.groups[op.group()];
    const model::StatedWork work = group.stated_work.value_or(model::StatedWork());
    const StringId name = trace.kernels[group.kernels.front()].name;
    const auto [entry, is_new] = known.try_emplace({name, work.dtype, group.backend}, sums.kernels.size());
    if (is_new)
      sums.kernels.push_back({trace.strings[name], trace.strings[work.dtype], trace.strings[group.backend], {}, {}});
    KernelSum& sum = sums.kernels[entry->second];
    const auto compile_ns = static_cast<double>(trace.inner_time_of(op).compile_ns);
    count(sum.all, op.duration_ns, work.bytes, work.ops);
    if (!call.cold) count(sum.warm, op.duration_ns, work.bytes, work.ops);
    sum.compile_ns += compile_ns;
    sum.self_ns += static_cast<double>(call.self_ns);
    if (call.caller != kNone && selection.admits(trace.kernel_calls[call.caller])) continue;
    sums.kernel_ns += static_cast<double>(op.duration_ns);
    sums.compile_in_kernels_ns += compile_ns;
    first_ns = std::min(first_ns, op.start_ns);
    last_ns = std::max(last_ns, op.end_ns());
  }
  sums.kernel_span_ns = std::max<int64_t>(last_ns - first_ns, 0);
  put_largest_first(sums.kernels);
}

void add_scopes(const Selection& selection, ScopeSums& sums) {
  const model::Trace& trace = selection.trace;
  const std::vector<bool> admitted = admitted_scopes(selection);
  std::map<std::tuple<ScopeKind, StringId, StringId>, size_t> known;
  for (size_t i = 0; i < admitted.size(); ++i) {
    const model::Scope& scope = trace.scopes[i];
    const model::Span& span = trace.spans[scope.span];
    if (scope.kind == ScopeKind::kCopy) count(sums.copies, span.duration_ns, scope.bytes, 0);
    if (!admitted[i]) continue;
    if (scope.kind == ScopeKind::kJitCompile) {
      count(
          sums.compilations[{trace.tracks[span.track].process, trace.strings[scope.name], trace.strings[scope.dtype]}],
          span.duration_ns, scope.bytes, 0);
    }
    const auto [entry, is_new] = known.try_emplace({scope.kind, scope.name, scope.dtype}, sums.scopes.size());
    if (is_new) sums.scopes.push_back({scope.kind, trace.strings[scope.name], trace.strings[scope.dtype], {}, 0});
    count(sums.scopes[entry->second].all, span.duration_ns, scope.bytes, 0);
    sums.scopes[entry->second].self_ns += static_cast<double>(scope.self_ns);
    if (scope.kind == ScopeKind::kJitCompile && !scope.is_in_compilation)
      sums.compile_ns += static_cast<double>(span.duration_ns);
  }
  for (const ScopeSum& sum : sums.scopes) {
    if (sum.is_library()) sums.library_ns += sum.all.total_ns;
    if (sum.is_library()) sums.library_self_ns += sum.self_ns;
  }
  put_largest_first(sums.scopes);
}

void add_compilations_between_kernels(const Selection& selection, ScopeSums& sums) {
  const model::Trace& trace = selection.trace;
  std::map<uint16_t, int64_t> counted_until_ns;  // by track
  for (const model::Scope& scope : trace.scopes) {
    if (scope.kind != ScopeKind::kJitCompile || selection.stage_of_span(scope.span) == kNone) continue;
    const model::Span& span = trace.spans[scope.span];
    model::SpanId outer = span.parent;
    while (outer != kNone && trace.spans[outer].kind == model::SpanKind::kTask) outer = trace.spans[outer].parent;
    if (outer == kNone || trace.spans[outer].kind != model::SpanKind::kGraph) continue;
    int64_t& until_ns = counted_until_ns[span.track];
    sums.compile_between_kernels_ns[selection.stage_of_span(scope.span)] +=
        static_cast<double>(selection.filter.clipped_ns(std::max(span.start_ns, until_ns), span.end_ns()));
    until_ns = std::max(until_ns, span.end_ns());
  }
}

// For each span, whether the innermost phase that is marked around it is one that the filter names.
std::vector<bool> in_chosen_phase(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  std::vector<bool> chosen(trace.spans.size());
  auto scope = trace.scopes.begin();
  for (uint32_t i = 0; i < trace.spans.size(); ++i) {
    chosen[i] = trace.spans[i].parent != kNone && chosen[trace.spans[i].parent];
    if (scope == trace.scopes.end() || scope->span != i) continue;
    if (scope->kind == ScopeKind::kPhase)
      chosen[i] = std::ranges::count(selection.filter.phases, Phase(trace.strings[scope->name])) > 0;
    ++scope;
  }
  return chosen;
}

}  // namespace

ScopeSums sum_scopes(const Selection& selection) {
  ScopeSums sums;
  add_kernels(selection, sums);
  add_scopes(selection, sums);
  add_compilations_between_kernels(selection, sums);
  return sums;
}

std::vector<bool> admitted_scopes(const Selection& selection) {
  const model::Trace& trace = selection.trace;
  const Filter& filter = selection.filter;
  const std::vector<bool> chosen = filter.phases.empty() ? std::vector<bool>() : in_chosen_phase(selection);
  std::vector<bool> admitted;
  for (const model::Scope& scope : trace.scopes) {
    const model::Span& span = trace.spans[scope.span];
    const model::Track& track = trace.tracks[span.track];
    admitted.push_back(filter.admits_time(span.start_ns) &&
                       (chosen.empty() || chosen[scope.span] || selection.stage_of_span(scope.span) != kNone) &&
                       (!filter.picks_rows() ||
                        (matches_pattern(trace.strings[scope.name], filter.name) &&
                         matches_pattern(track.on_device ? trace.strings[track.name] : "CPU", filter.backend))));
  }
  return admitted;
}

bool is_float_type(std::string_view dtype) {
  return std::ranges::any_of(std::array{"f*", "bf*", "tf*", "*real*", "*float*", "*half*", "*double*", "*complex*"},
                             [&](const char* pattern) { return matches_pattern(dtype, pattern); });
}

}  // namespace opscope::analyze
