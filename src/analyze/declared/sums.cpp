#include "analyze/declared/sums.h"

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

void add_kernels(DeclaredSums& sums) {
  const model::Trace& trace = sums.trace;
  std::map<std::array<StringId, 3>, size_t> known;
  std::vector<size_t> sum_of_total(sums.profile.totals.size(), SIZE_MAX);
  int64_t first_ns = INT64_MAX;
  int64_t last_ns = 0;
  for (const model::KernelCall& call : trace.declared.kernel_calls) {
    const uint32_t total = sums.profile.total_of(call);
    if (total == kNone) continue;
    const model::Span& op = trace.ops[trace.splits[call.split].first_op];
    const model::OpGroup& group = trace.groups[op.subject];
    const model::DeclaredWork work = group.declared.value_or(model::DeclaredWork());
    if (sum_of_total[total] == SIZE_MAX) {
      const StringId name = trace.kernels[group.kernels.front()].name;
      const auto [entry, is_new] = known.try_emplace({name, work.dtype, group.backend}, sums.kernels.size());
      if (is_new) {
        KernelSum& added = sums.kernels.emplace_back();
        added.name = trace.strings[name];
        added.dtype = trace.strings[work.dtype];
        added.backend = trace.strings[group.backend];
      }
      sums.kernels[sum_of_total[total] = entry->second].totals.push_back(total);
    }
    KernelSum& sum = sums.kernels[sum_of_total[total]];
    count(sum.all, op.duration_ns, work.bytes, work.ops);
    if (!call.cold) count(sum.warm, op.duration_ns, work.bytes, work.ops);
    sum.compile_ns += static_cast<double>(call.compile_ns);
    sum.self_ns += static_cast<double>(call.self_ns);
    if (call.caller != kNone && sums.profile.total_of(trace.declared.kernel_calls[call.caller]) != kNone) continue;
    sums.kernel_ns += static_cast<double>(op.duration_ns);
    sums.compile_in_kernels_ns += static_cast<double>(call.compile_ns);
    first_ns = std::min(first_ns, op.start_ns);
    last_ns = std::max(last_ns, op.end_ns());
  }
  sums.kernel_span_ns = std::max<int64_t>(last_ns - first_ns, 0);
  put_largest_first(sums.kernels);
}

void add_scopes(DeclaredSums& sums) {
  const model::Trace& trace = sums.trace;
  std::map<std::tuple<ScopeKind, StringId, StringId>, size_t> known;
  for (size_t i = 0; i < sums.admitted.size(); ++i) {
    if (!sums.admitted[i]) continue;
    const model::Scope& scope = trace.declared.scopes[i];
    const auto [entry, is_new] = known.try_emplace({scope.kind, scope.name, scope.dtype}, sums.scopes.size());
    if (is_new) sums.scopes.push_back({scope.kind, trace.strings[scope.name], trace.strings[scope.dtype], {}, 0});
    count(sums.scopes[entry->second].all, trace.spans[scope.span].duration_ns, scope.bytes, 0);
    sums.scopes[entry->second].self_ns += static_cast<double>(scope.self_ns);
    if (scope.kind == ScopeKind::kJitCompile && !scope.is_in_compilation)
      sums.compile_ns += static_cast<double>(trace.spans[scope.span].duration_ns);
  }
  for (const ScopeSum& sum : sums.scopes) {
    if (sum.is_library()) sums.library_ns += sum.all.total_ns;
    if (sum.is_library()) sums.library_self_ns += sum.self_ns;
  }
  put_largest_first(sums.scopes);
}

// For each span, whether the innermost phase that is marked around it is one that the filter names.
std::vector<bool> in_chosen_phase(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  std::vector<bool> chosen(trace.spans.size());
  auto scope = trace.declared.scopes.begin();
  for (uint32_t i = 0; i < trace.spans.size(); ++i) {
    chosen[i] = trace.spans[i].parent != kNone && chosen[trace.spans[i].parent];
    if (scope == trace.declared.scopes.end() || scope->span != i) continue;
    if (scope->kind == ScopeKind::kPhase)
      chosen[i] = std::ranges::count(profile.filter.phases, phase_named(trace.strings[scope->name])) > 0;
    ++scope;
  }
  return chosen;
}

}  // namespace

DeclaredSums::DeclaredSums(const Profile& profile)
    : profile(profile), trace(profile.trace), admitted(admitted_scopes(profile)) {
  add_kernels(*this);
  add_scopes(*this);
}

std::vector<bool> admitted_scopes(const Profile& profile) {
  const model::Trace& trace = profile.trace;
  const Filter& filter = profile.filter;
  const std::vector<bool> chosen = filter.phases.empty() ? std::vector<bool>() : in_chosen_phase(profile);
  std::vector<bool> admitted;
  for (const model::Scope& scope : trace.declared.scopes) {
    const model::Span& span = trace.spans[scope.span];
    const model::Track& track = trace.tracks[span.track];
    admitted.push_back(filter.admits_time(span.start_ns) &&
                       (chosen.empty() || chosen[scope.span] || profile.stage_of_span(scope.span) != kNone) &&
                       (!filter.picks_rows() ||
                        (matches_pattern(trace.strings[scope.name], filter.name) &&
                         matches_pattern(track.on_device ? trace.strings[track.name] : "CPU", filter.backend))));
  }
  return admitted;
}

bool is_declared_only(const model::Trace& trace) {
  return trace.declared.events > 0 && trace.declared.kernel_calls.size() == trace.splits.size();
}

bool is_float_type(std::string_view dtype) {
  return std::ranges::any_of(std::array{"f*", "bf*", "tf*", "*real*", "*float*", "*half*", "*double*", "*complex*"},
                             [&](const char* pattern) { return matches_pattern(dtype, pattern); });
}

}  // namespace opscope::analyze
