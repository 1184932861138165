// Where an instrumented runtime's time went.
#include <algorithm>

#include "analyze/tables/tables.h"

namespace opscope::analyze {
namespace {

constexpr size_t kRanked = 10;

Cell mean_ns(double total_ns, int64_t calls) {
  return calls > 0 ? whole(total_ns / static_cast<double>(calls)) : Cell();
}

Cells head_cells(const std::string& name, const std::string& dtype, const Calls& calls) {
  return {name, text_or_unknown(dtype), calls.count, whole(calls.total_ns), mean_ns(calls.total_ns, calls.count)};
}

Columns head_columns(const std::string& name_header, Unit mean_unit) {
  return {{"name", name_header},
          {"dtype", "dtype"},
          {"calls", "calls", Unit::kCount},
          {"total_ns", "total ms", Unit::kMilliseconds},
          {"mean_ns", mean_unit == Unit::kMilliseconds ? "avg ms" : "avg µs", mean_unit}};
}

}  // namespace

Table work_summary_table(const Profile& profile) {
  Table table{"work",
              "Summary",
              {{"id", "", Unit::kText, Column::kDataOnly}, {"name", "figure"}, {"total_ns", "ms", Unit::kMilliseconds}},
              {},
              {}};
  const model::EventLog& events = profile.catalog.events;
  const auto add = [&](const char* id, const char* name, auto ns) { table.rows.push_back({id, name, whole(ns)}); };
  add("capture_span", "capture span", profile.filter.clipped_ns(events.first_ns, events.last_ns));
  if (!profile.scopes.kernels.empty()) {
    add("kernel_span", "first-to-last kernel span", profile.scopes.kernel_span_ns);
    add("kernel_work", "kernel work (sum of kernel calls)", profile.scopes.kernel_ns);
    add("compile_in_kernels", "kernel work that was compilation", profile.scopes.compile_in_kernels_ns);
    add("net_kernel_work", "kernel work without compilation",
        profile.scopes.kernel_ns - profile.scopes.compile_in_kernels_ns);
  }
  if (std::ranges::any_of(profile.scopes.scopes, &ScopeSum::is_library)) {
    add("library_work", "library work (inclusive, overlaps)", profile.scopes.library_ns);
    add("library_self", "library work (self)", profile.scopes.library_self_ns);
  }
  if (std::ranges::any_of(profile.scopes.scopes, &ScopeSum::is_jit))
    add("jit_work", "JIT compile work", profile.scopes.compile_ns);
  return table;
}

Table marked_phases_table(const Profile& profile) {
  Table table{"marked_phases", "Phases that the program marked", {}, {}, {}, kRanked};
  table.columns = {{"name", "phase"},
                   {"calls", "calls", Unit::kCount},
                   {"total_ns", "time", Unit::kTime},
                   {"share", "share", Unit::kShareBar, 1},
                   {"graphs", "graphs", Unit::kCount, 2},
                   {"op_ns", "in ops", Unit::kTime}};
  for (const ScopeSum& sum : profile.scopes.scopes) {
    if (sum.kind != model::ScopeKind::kPhase) continue;
    const auto found = profile.marked_phases.find(Phase(sum.name));
    const auto [graphs, op_ns] = found == profile.marked_phases.end() ? MarkedPhase() : found->second;
    // The kernels within a phase that has no graph of its own count towards another.
    const bool is_known = graphs > 0 || sum.self_ns == sum.all.total_ns;
    table.rows.push_back({sum.name, sum.all.count, whole(sum.all.total_ns),
                          ratio(sum.all.total_ns, static_cast<double>(profile.catalog.run.wall_ns)), graphs,
                          is_known ? whole(op_ns) : Cell()});
    if (!is_known && !profile.scopes.kernels.empty())
      table.notes = {"A graph and its ops belong only to the innermost phase that was open when it began."};
  }
  return table;
}

Table kernel_calls_table(const Profile& profile) {
  Table table{"kernels", "Kernel execution", {}, {}, {}, kRanked};
  const bool on_devices =
      std::ranges::any_of(profile.scopes.kernels, [](const KernelSum& sum) { return sum.backend != "CPU"; });
  table.columns = head_columns("kernel", Unit::kMilliseconds) +
                  Columns{{"compile_ns", "compile ms", Unit::kMilliseconds, 2},
                          {"net_ns", "net ms", Unit::kMilliseconds, 1},
                          {"self_ns", "self ms", Unit::kMilliseconds, 6},
                          {"cold_calls", "cold", Unit::kCount, 5},
                          {"cold_mean_ns", "cold avg", Unit::kMilliseconds, 4},
                          {"warm_calls", "", Unit::kCount, Column::kDataOnly},
                          {"warm_mean_ns", "warm avg", Unit::kMilliseconds, 3},
                          {"backend", "backend", Unit::kText, on_devices ? 1 : Column::kDataOnly}};
  for (const KernelSum& sum : profile.scopes.kernels) {
    const int64_t cold_calls = sum.all.count - sum.warm.count;
    table.rows.push_back(head_cells(sum.name, sum.dtype, sum.all) +
                         Cells{whole(sum.compile_ns), whole(sum.net_ns()), whole(sum.self_ns), cold_calls,
                               mean_ns(sum.all.total_ns - sum.warm.total_ns, cold_calls), sum.warm.count,
                               mean_ns(sum.warm.total_ns, sum.warm.count), sum.backend});
  }
  table.notes = {"Net time is without compilation. A cold call is a kernel's first, or one that compiled."};
  return table;
}

Table library_tasks_table(const Profile& profile) {
  Table table{"tasks", "Library tasks", {}, {}, {}, kRanked / 2};
  table.columns = head_columns("task", Unit::kMicroseconds) +
                  Columns{{"bytes", "bytes", Unit::kCount, 2}, {"self_ns", "self ms", Unit::kMilliseconds, 1}};
  for (const ScopeSum& sum : profile.scopes.scopes) {
    if (sum.is_library())
      table.rows.push_back(head_cells(sum.name, sum.dtype, sum.all) + Cells{whole(sum.all.bytes), whole(sum.self_ns)});
  }
  table.notes = {"Total time is inclusive. Self time leaves out the tasks, kernels and JIT work within."};
  return table;
}

Table counters_table(const Profile& profile) {
  Table table{"counters", "Counters", {}, {}, {}, kRanked};
  const bool several = profile.catalog.run.processes.size() > 1;
  table.columns = {{"name", "counter"},
                   {"pid", "pid", Unit::kText, several ? 1 : Column::kDataOnly},
                   {"samples", "samples", Unit::kCount, 2},
                   {"min", "min", Unit::kNumber, 1},
                   {"mean", "mean", Unit::kNumber, 3},
                   {"max", "max", Unit::kNumber},
                   {"last", "last", Unit::kNumber}};
  for (const model::Counter& counter : profile.catalog.counters) {
    std::vector<double> values;
    for (const model::CounterSample& sample : counter.samples) {
      if (profile.filter.admits_time(sample.time_ns)) values.push_back(sample.value);
    }
    if (values.empty()) continue;
    double mean = 0;
    for (const double value : values) mean += value / static_cast<double>(values.size());
    table.rows.push_back({profile.catalog.strings[counter.name],
                          whole(profile.catalog.run.processes[counter.process].pid), whole(values.size()),
                          std::ranges::min(values), mean, std::ranges::max(values), values.back()});
  }
  return table;
}

Table jit_cache_table(const Profile& profile) {
  Table table{"jit_cache", "JIT cache", {}, {}, {}};
  table.columns = {{"hits", "cache hits", Unit::kCount},
                   {"misses", "cache misses", Unit::kCount},
                   {"hit_rate", "hit rate", Unit::kShare}};
  const int64_t hits = profile.catalog.jit.hits;
  const int64_t misses = profile.catalog.jit.misses;
  if (hits + misses > 0)
    table.rows.push_back({hits, misses, ratio(static_cast<double>(hits), static_cast<double>(hits + misses))});
  return table;
}

Table jit_table(const Profile& profile) {
  Table table{"jit", "JIT", {}, {}, {}, kRanked};
  table.columns =
      head_columns("task", Unit::kMilliseconds) +
      Columns{{"code_bytes", profile.catalog.jit.product + " bytes", Unit::kCount}, {"kind", "kind", Unit::kText, 1}};
  for (const ScopeSum& sum : profile.scopes.scopes) {
    if (!sum.is_jit()) continue;
    table.rows.push_back(head_cells(sum.name, sum.dtype, sum.all) +
                         Cells{whole(sum.all.bytes), sum.kind == model::ScopeKind::kJitCompile ? "compile" : "lookup"});
  }
  return table;
}

}  // namespace opscope::analyze
