// What a runtime with a JIT and a pool commonly gets wrong.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analyze/findings/rule.h"
#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

constexpr size_t kNamed = 3;

std::string listed(std::vector<std::string> items) {
  const size_t count = items.size();
  items.resize(std::min(count, kNamed));
  return fmt::format("{}{}", fmt::join(items, ", "), count > kNamed ? fmt::format(" and {} more", count - kNamed) : "");
}

std::string with_dtype(const std::string& name, const std::string& dtype) {
  return dtype.empty() ? name : name + " " + dtype;
}

}  // namespace

Verdict compile_in_kernels(const Profile& profile) {
  const ScopeSums& sums = profile.scopes;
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

Verdict compiled_twice(const Profile& profile) {
  double wasted_ns = 0;
  std::vector<std::string> keys;
  for (const auto* entry : largest_first(profile.scopes.compilations, [](const Calls& its) { return its.total_ns; })) {
    const int64_t times = entry->second.count / profile.catalog.jit.scopes_per_compilation;
    if (times < 2) continue;
    wasted_ns += entry->second.total_ns * static_cast<double>(times - 1) / static_cast<double>(times);
    keys.push_back(fmt::format("{} ({} times)", std::get<1>(entry->first), times));
  }
  if (keys.empty()) return std::nullopt;
  return finding("compiled-twice", wasted_ns,
                 fmt::format("The same kernel was compiled more than once, which cost {}: {}.", format_time(wasted_ns),
                             listed(keys)),
                 "Take what does not change the code, such as shapes and offsets, out of the cache's key, and check "
                 "that entries are not evicted.");
}

Verdict low_hit_rate(const Profile& profile) {
  constexpr int64_t kLeastLookups = 8;
  const int64_t hits = profile.catalog.jit.hits;
  const int64_t lookups = hits + profile.catalog.jit.misses;
  if (lookups < kLeastLookups || 2 * hits >= lookups) return std::nullopt;
  return finding("low-hit-rate", profile.scopes.compile_ns,
                 fmt::format("Only {} of {} JIT lookups ({}) found their kernel, and compiling took {}.", hits, lookups,
                             format_share(static_cast<double>(hits) / static_cast<double>(lookups)),
                             format_time(profile.scopes.compile_ns)),
                 "If runs are this short, keep compiled kernels on disk. Otherwise specialise them on less.");
}

Verdict pool_unused(const Profile& profile) {
  constexpr double kLeastBytes = 64 * 1024;
  constexpr double kLeastShare = 0.1;
  const model::MemoryTraffic& memory = profile.catalog.memory_traffic;
  const auto committed = static_cast<double>(memory.pool_committed_bytes);
  const double unused = committed - static_cast<double>(memory.pool_high_water_bytes);
  if (profile.catalog.events.has_gaps || unused < kLeastBytes || unused < kLeastShare * committed) return std::nullopt;
  return finding(
      "pool-unused", 0,
      fmt::format("{} of the {} reserved for the pool ({}) was never used.", format_bytes(unused),
                  format_bytes(committed), format_share(unused / committed)),
      memory.pool_planned_bytes > memory.pool_high_water_bytes
          ? "The plan asks for more than is allocated. Plan after fusion, which removes intermediate results."
          : "Commit no more than the plan asks for.");
}

Verdict never_released(const Profile& profile) {
  const model::Catalog& catalog = profile.catalog;
  if (catalog.events.has_gaps || !catalog.run.why_incomplete.empty()) return std::nullopt;
  std::vector<std::string> kept;
  for (const std::string_view kind : {model::kHeapBuffer, model::kPoolBuffer}) {
    int64_t count = 0;
    double bytes = 0;
    for (const model::Buffer& buffer : catalog.buffers) {
      if (buffer.freed_ns || catalog.strings[buffer.name] != kind) continue;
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

}  // namespace opscope::analyze
