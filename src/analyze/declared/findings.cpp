// What a runtime with a JIT and a pool commonly gets wrong.
#include <fmt/format.h>

#include "analyze/declared/tables.h"
#include "analyze/findings/rule.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

using model::ScopeKind;

constexpr size_t kNamed = 3;

std::string listed(std::vector<std::string> items) {
  const size_t count = items.size();
  items.resize(std::min(count, kNamed));
  return fmt::format("{}{}", fmt::join(items, ", "), count > kNamed ? fmt::format(" and {} more", count - kNamed) : "");
}

std::string with_dtype(const std::string& name, const std::string& dtype) {
  return dtype.empty() ? name : name + " " + dtype;
}

Verdict compile_in_kernels(const DeclaredSums& sums) {
  constexpr double kLeastNs = 1e6;
  constexpr double kLeastShare = 0.1;
  const double ns = sums.compile_in_kernels_ns;
  if (ns < kLeastNs || ns < kLeastShare * sums.kernel_ns) return std::nullopt;
  std::multimap<double, std::string, std::greater<>> by_time;
  for (const KernelSum& sum : sums.kernels) {
    if (sum.compile_ns > 0) by_time.emplace(sum.compile_ns, with_dtype(sum.name, sum.dtype));
  }
  std::vector<std::string> kernels;
  for (const auto& [compile_ns, name] : by_time)
    kernels.push_back(fmt::format("{} ({})", name, format_time(compile_ns)));
  return finding("compile-in-kernel", ns,
                 fmt::format("{} of the {} of kernel time ({}) was compilation, inside {}.", format_time(ns),
                             format_time(sums.kernel_ns), format_share(ns / sums.kernel_ns), listed(kernels)),
                 "Compile these when the graph is built, or warm them up first. Judge them by their net time.");
}

struct Compilations {
  int64_t count = 0;
  double total_ns = 0;
};

// By process, since each has a cache of its own.
using CompilationsByKey = std::map<std::tuple<uint32_t, model::StringId, model::StringId>, Compilations>;

Verdict compiled_twice(const DeclaredSums& sums) {
  const model::Trace& trace = sums.trace;
  CompilationsByKey by_key;
  int64_t count = 0;
  for (size_t i = 0; i < sums.admitted.size(); ++i) {
    const model::Scope& scope = trace.declared.scopes[i];
    if (scope.kind != ScopeKind::kJitCompile || !sums.admitted[i]) continue;
    const model::Span& span = trace.spans[scope.span];
    Compilations& its = by_key[{trace.tracks[span.track].process, scope.name, scope.dtype}];
    ++its.count;
    its.total_ns += static_cast<double>(span.duration_ns);
    ++count;
  }
  // An event file may show one compilation as two stages, which then outnumber the misses twofold.
  const int64_t misses = trace.declared.jit_misses;
  const int64_t stages = trace.run.source != "opscope" && count == 2 * misses ? 2 : 1;
  double wasted_ns = 0;
  std::vector<std::string> keys;
  for (const auto* entry : largest_first(by_key, [](const Compilations& its) { return its.total_ns; })) {
    const int64_t times = entry->second.count / stages;
    if (times < 2) continue;
    wasted_ns += entry->second.total_ns * static_cast<double>(times - 1) / static_cast<double>(times);
    keys.push_back(fmt::format("{} ({} times)", trace.strings[std::get<1>(entry->first)], times));
  }
  if (keys.empty()) return std::nullopt;
  return finding("compiled-twice", wasted_ns,
                 fmt::format("The same kernel was compiled more than once, which cost {}: {}.", format_time(wasted_ns),
                             listed(keys)),
                 "Take what does not change the code, such as shapes and offsets, out of the cache's key, and check "
                 "that entries are not evicted.");
}

Verdict low_hit_rate(const DeclaredSums& sums) {
  constexpr int64_t kLeastLookups = 8;
  const int64_t hits = sums.trace.declared.jit_hits;
  const int64_t lookups = hits + sums.trace.declared.jit_misses;
  if (lookups < kLeastLookups || 2 * hits >= lookups) return std::nullopt;
  return finding(
      "low-hit-rate", sums.compile_ns,
      fmt::format("Only {} of {} JIT lookups ({}) found their kernel, and compiling took {}.", hits, lookups,
                  format_share(static_cast<double>(hits) / static_cast<double>(lookups)), format_time(sums.compile_ns)),
      "If runs are this short, keep compiled kernels on disk. Otherwise specialise them on less.");
}

Verdict pool_unused(const DeclaredSums& sums) {
  constexpr double kLeastBytes = 64 * 1024;
  constexpr double kLeastShare = 0.1;
  const model::MemoryTraffic& memory = sums.trace.declared.memory;
  const auto committed = static_cast<double>(memory.pool_committed_bytes);
  const double unused = committed - static_cast<double>(memory.pool_high_water_bytes);
  if (sums.trace.declared.has_gaps || unused < kLeastBytes || unused < kLeastShare * committed) return std::nullopt;
  return finding(
      "pool-unused", 0,
      fmt::format("{} of the {} reserved for the pool ({}) was never used.", format_bytes(unused),
                  format_bytes(committed), format_share(unused / committed)),
      memory.pool_planned_bytes > memory.pool_high_water_bytes
          ? "The plan asks for more than is allocated. Plan after fusion, which removes intermediate results."
          : "Commit no more than the plan asks for.");
}

Verdict never_released(const DeclaredSums& sums) {
  const model::Trace& trace = sums.trace;
  if (trace.declared.has_gaps || !trace.run.why_incomplete.empty()) return std::nullopt;
  std::vector<std::string> kept;
  for (const std::string_view kind : {model::kHeapBuffer, model::kPoolBuffer}) {
    int64_t count = 0;
    double bytes = 0;
    for (const model::Buffer& buffer : trace.buffers) {
      if (buffer.freed_ns || trace.strings[buffer.name] != kind) continue;
      ++count;
      bytes += static_cast<double>(buffer.bytes);
    }
    if (count == 0) continue;
    kept.push_back(fmt::format("{} in {} {}{}", format_bytes(bytes), format_count(static_cast<double>(count)),
                               kind == model::kHeapBuffer ? "heap block" : "pool", count == 1 ? "" : "s"));
  }
  if (kept.empty()) return std::nullopt;
  return finding("never-released", 0, fmt::format("Storage was never released: {}.", fmt::join(kept, " and ")),
                 "If that grows with the length of the run, a reference to a tensor is being kept.");
}

}  // namespace

std::vector<Finding> declared_findings(const DeclaredSums& sums) {
  std::vector<Finding> found;
  if (sums.profile.filter.picks_rows()) return found;
  for (const auto rule : {compile_in_kernels, compiled_twice, low_hit_rate, pool_unused, never_released}) {
    if (Verdict verdict = rule(sums)) found.push_back(std::move(*verdict));
  }
  return found;
}

}  // namespace opscope::analyze
